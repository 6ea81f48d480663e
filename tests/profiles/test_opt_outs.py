import pytest

from seamline.errors import ConfigError

OUT = "email-opt/is-email-opted-out"


def refusing(found, channel="email"):
    assert all(isinstance(row[f"{channel}_opted_out"], bool) for row in found.values())
    return "".join(person for person, row in sorted(found.items()) if row[f"{channel}_opted_out"])


def test_an_opt_out_in_one_source_outweighs_an_opt_in_in_another(people):
    people.feed("web", f"mail:email no:{OUT}:boolean", "a1,a@x.com,true", "b1,b@x.com,false", "c1,c@x.com,")
    people.feed("shop", "mail:email ok:email-opt/is-email-opted-in", "a2,a2@x.com,Y", "d1,d@x.com,N", "e1,e@x.com,yes")
    found = people.build()
    assert refusing(found) == "ad"
    assert "sms_opted_out" not in found["a"]


def test_a_word_that_is_not_understood_or_a_date_is_an_opt_out(people):
    people.feed("web", f"mail:email no:{OUT} left:{OUT}:date", "a1,a@x.com,stop,", "b1,b@x.com,,2024-01-01", "c1,,No,")
    assert refusing(people.build()) == "ab"


def test_it_covers_those_who_share_an_address_but_goes_no_further(people):
    people.feed(
        "web",
        f"mail:email no:{OUT}:boolean",
        *("a1,,true", "a2,home@x.com,", "b1,HOME@x.com ,false", "b2,b@x.com,", "c1,b@x.com,", "d1,,"),
    )
    assert refusing(people.build()) == "ab"


def test_a_junk_address_covers_only_those_who_have_no_other(people):
    rows = ("a1,info@x.com,true", "a2,a@x.com,", "b1,info@x.com,", "b2,b@x.com,", "c1,info@x.com,")
    people.feed("web", f"mail:email no:{OUT}:boolean", *rows)
    people.build()
    assert refusing(people.with_junk("web", "mail", "a1", "b1", "c1")) == "ac"


def test_opt_outs_that_name_nobody_are_not_passed_over(people):
    people.feed("shop", "mail:email", "a1,a@x.com")
    people.feed("stops", f"mail: no:{OUT}", "1,a@x.com,Y")
    with pytest.raises(ConfigError, match="nothing says whose they are"):
        people.build()


def test_an_unstitched_table_opts_out_by_foreign_key_even_if_the_key_is_shared(people):
    people.feed("shop", "mail:email no:fk-till", "a1,a@x.com,C1", "b1,b@x.com,C2", "c1,c@x.com,C2", "d1,d@x.com,C3")
    people.feed("stops", f"who:fk-till no:{OUT}:boolean", "1, c1,true", "2,C2,true", "3,C3,false", "4,C9,true")
    assert refusing(people.build(keys=[("till", "c1", "a"), ("till", "c3", "d")])) == "abc"


@pytest.mark.parametrize("tags", [OUT, f"email,{OUT}"])
def test_a_bare_list_of_emails(people, tags):
    people.feed("shop", "mail:email", "a1,ann.lee+shop@gmail.com", "b1,bob@x.com", "c1,b.ob@x.com")
    people.feed("stops", f"mail:{tags}", "y,AnnLee@googlemail.com", "z,Bob <bob@x.com>")
    assert refusing(people.build()).rstrip("yz") == "ab"


@pytest.mark.parametrize(
    ("country", "known", "listed", "other"),
    [
        ("US", "(206) 555-0101 x12", "+1 206.555.0101", "306-555-0101"),
        ("US", "12065550101", "2065550101", "5550101"),
        ("FR", "06 12 34 56 78", "+33 6 12 34 56 78", "07 12 34 56 78"),
        ("US", "+1 207 946 0958", "207-946-0958", "+44 20 7946 0958"),
        ("US", "+33 6 12 34 56 78", "0033612345678", "+31 6 12345678"),
        ("US", "+44 20 7946 0958", "020 7946 0958", "207 946 0958"),
        ("GB", "+44 (0)7911 123456", "00447911123456", "07911 123457"),
    ],
)
def test_a_bare_list_of_phones(people, country, known, listed, other):
    people.feed("shop", "tel:phone", f"a1,{known}", f"b1,{other}")
    people.feed("stops", "tel:sms-opt/is-sms-opted-out", f"1,{listed}")
    assert refusing(people.build(f"country: {country}"), "sms") == "a"


@pytest.mark.parametrize(
    ("kind", "known", "listed"),
    [
        ("float", "2065550101", "(206) 555-0101"),
        ("integer", "33612345678", "+33 6 12 34 56 78"),
        ("string", "06 12 34 56 78", "+33612345678"),
        ("string", "206-555-0101", "2065550101.0"),
    ],
)
def test_phones_match_whatever_their_type_or_country(people, kind, known, listed):
    people.feed("shop", f"tel:phone:{kind}", f"a1,{known}", "b1,2065550102")
    people.feed("stops", "tel:sms-opt/is-sms-opted-out", f"1,{listed}")
    assert refusing(people.build(), "sms") == "a"


def test_a_list_without_countries_covers_a_foreign_number_that_is_written_the_same(people):
    rows = ["a1,9172345678,IN", "b1,917 234 5678,US", "c1,2079460958,GB", "d1,+44 20 7946 0123,GB"]
    people.feed("shop", "tel:phone land:country", *rows)
    people.feed("stops", "tel:sms-opt/is-sms-opted-out", "1,9172345678", "2,+1 207 946 0958", "3,207-946-0123")
    assert refusing(people.build(), "sms") == "ab"


def test_each_address_in_a_cell_counts(people):
    rows = ["a1,a@x.com; al@x.com,206-555-0101 / (206) 555-0102", "b1,b@x.com,+49 30 / 123456789", "c1,c@x.com,"]
    people.feed("shop", "mail:email tel:phone", *rows)
    people.feed("stops", f"mail:{OUT} tel:sms-opt/is-sms-opted-out", "1,al@x.com,2065550102", "2,x@x.com; b@x.com,")
    built = people.build()
    assert (refusing(built), refusing(built, "sms")) == ("ab", "a")


def test_flags_that_were_saved_as_floats(people):
    people.feed("web", f"mail:email no:{OUT} ok:email-opt/is-email-opted-in", "a1,,1.0,", "b1,,0.0,1.0", "c1,,,0.0")
    assert refusing(people.build()) == "ac"


@pytest.mark.parametrize("kind", ["string", "boolean"])
def test_yes_and_no_may_be_in_another_language(people, kind):
    rows = (
        "a1,a@x.com,Ja,nein",
        "b1,b@x.com,nein,",
        "c1,c@x.com,OUI,non",
        "d1,d@x.com,Sí,ja",
        "e1,e@x.com,WAHR,FALSCH",
    )
    people.feed("web", f"mail:email ok:email-opt/is-email-opted-in:{kind} no:{OUT}:{kind}", *rows)
    assert refusing(people.build()) == "bd"
    assert people.outcome.warnings == []


def test_words_that_are_neither_yes_nor_no_are_counted_in_a_warning(people):
    people.feed("web", "mail:email ok:email-opt/is-email-opted-in", "a1,a@x.com,active", "b1,b@x.com,no", "c1,c@x.com,")
    assert refusing(people.build()) == "ab"
    (warning,) = people.outcome.warnings
    assert "`ok` is neither yes nor no in 1 row" in warning
    assert "active" not in warning
