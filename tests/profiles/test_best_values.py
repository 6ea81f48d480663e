from datetime import date

from seamline.engine import local
from seamline.sql.lineage import Lineage

ADDRESS = "street:address flat:address2 city:city zip:postal seen:update-dt:date"


def pick(row, *names):
    return tuple(row[name] for name in names)


def test_an_address_comes_whole_from_the_most_complete_record_and_says_which(people):
    people.feed("shop", ADDRESS, "a1,1 Old Rd,Apt 2,Salem,01970,2020-01-01", "a2,9 New St,,,,2024-01-01")
    row = people.build()["a"]
    assert pick(row, "address", "address2", "city", "postal") == ("1 Old Rd", "Apt 2", "Salem", "01970")
    assert pick(row, "address_source", "address_source_key") == ("shop", "a1")


def test_a_new_house_beats_an_old_flat_and_borrows_nothing_from_it(people):
    people.feed("shop", ADDRESS, "a1,9 New St,,Boston,02134,2024-01-01", "a2,1 Old Rd,Apt 2,Salem,01970,2020-01-01")
    assert pick(people.build()["a"], "address", "address2", "postal") == ("9 New St", None, "02134")


def test_priority_comes_after_completeness_and_before_recency(people):
    fields = "first:given-name last:surname mail:email tel:phone seen:update-dt:date"
    people.feed("crm", fields, "a1,Ann,,crm@x.com,111,2020-01-01")
    people.feed("web", fields, "a2,Anne,Lee,web@x.com,222,2024-01-01")
    assert pick(people.build()["a"], "given_name", "email", "phone") == ("Anne", "web@x.com", "222")
    row = people.build("customer_360: {priority: [crm], priority_for: {phone: web}}")["a"]
    assert pick(row, "given_name", "email", "phone") == ("Anne", "crm@x.com", "222")


def test_recency_is_the_feeds_updated_column_and_then_the_later_row(people):
    rows = ("a1,new@x.com,2024-05-01 10:00:00", "a2,old@x.com,2024-05-01 09:00:00")
    ties = ("b2,first@x.com,2024-01-01 00:00:00", "b1,second@x.com,2024-01-01 00:00:00")
    people.feed("web", "mail:email at::datetime", *rows, *ties, settings="updated: at")
    assert {person: row["email"] for person, row in people.build().items()} == {"a": "new@x.com", "b": "second@x.com"}


def test_a_name_beats_an_initial_and_its_parts_beat_a_full_name(people):
    people.feed("shop", "first:given-name last:surname", "a1,John,Smith", "a2,J.,Smith", "b1,,Wu", "c1,伟,王")
    people.feed("web", "name:full-name", "a3,John Smith", "b2,Mei Wu", "c2,Wei Wang")
    found = {person: pick(row, "given_name", "surname", "full_name") for person, row in people.build().items()}
    assert found == {"a": ("John", "Smith", None), "b": (None, None, "Mei Wu"), "c": ("伟", "王", None)}


def test_values_stay_as_given_and_a_person_with_none_still_has_a_row(people):
    people.feed("web", "mail:email born:birthdate:date", "a1, Ann@X.com,1990-02-03", 'a2,"  ",', "b1,,")
    found = people.build()
    assert pick(found["a"], "email", "birthdate") == (" Ann@X.com", date(1990, 2, 3))
    assert pick(found["b"], "email", "birthdate", "email_source") == (None, None, None)


def test_blanks_of_any_script_lose_to_an_older_value(people):
    older = ("a1,Élan,2020-01-01", "b1,Acme,2020-01-01", "c1,Acme,2020-01-01")
    newer = ('a2,"\u00a0",2024-01-01', 'b2,"\u3000\t",2024-01-01', 'c2,"\u00a0東芝",2024-01-01')
    people.feed("crm", "firm:company seen:update-dt:date", *older, *newer)
    found = {person: row["company"] for person, row in people.build().items()}
    assert found == {"a": "Élan", "b": "Acme", "c": "\u00a0東芝"}


def test_labelled_tags_have_their_own_columns_and_fill_the_plain_one(people):
    people.feed("crm", "home:email work:email-work", "a1,home@x.com,", "a2,,work@x.com", "b1,,b@work.com")
    found = people.build()
    assert pick(found["a"], "email", "email_work") == ("home@x.com", "work@x.com")
    assert pick(found["b"], "email", "email_work") == ("b@work.com", "b@work.com")
    assert list(found["a"]) == Lineage(people.workspace.context().project).columns("customer_360")


def test_sources_that_disagree_on_a_type_give_text(people):
    people.feed("crm", "zip:postal:integer born:birthdate:date", "a1,98101,1990-02-03")
    people.feed("web", "zip:postal born:birthdate", "b1,02134,3 Feb")
    found = {person: pick(row, "postal", "birthdate") for person, row in people.build().items()}
    assert found == {"a": ("98101", "1990-02-03"), "b": ("02134", "3 Feb")}


def test_what_stitch_found_to_be_junk_is_not_chosen(people):
    people.feed("web", "mail:email", "a1,ann@x.com", "a2,none@none.com", "b1,none@none.com")
    people.build()
    found = people.with_junk("web", "mail", "a2", "b1")
    assert {person: row["email"] for person, row in found.items()} == {"a": "ann@x.com", "b": None}


def test_building_in_pieces_gives_the_same_table(people, monkeypatch):
    people.feed("web", "mail:email", *(f"{person}{n},{person}{n}@x.com" for person in "abcdefgh" for n in range(3)))
    people.feed("sales", "mail:email total:txn-item/item-revenue:integer", *(f"{p}9,,{ord(p)}" for p in "abcdef"))
    whole = people.build()
    monkeypatch.setattr(local, "ROWS_AT_ONCE", 2)
    assert people.build() == whole
    assert people.outcome.counts["built"] == 1
    assert len(whole) == 8


def test_no_records_give_an_empty_table(people):
    people.feed("web", "mail:email no:email-opt/is-email-opted-out:boolean")
    people.feed("orders", "who:fk-web total:txn-item/item-revenue:float at:txn-item/order-datetime:date")
    assert people.build() == {}


def test_a_national_number_of_another_country_gets_its_calling_code(people):
    phones = {
        "a": ("06 19 63 11 50", "FR", "+33619631150"),
        "b": ("612 345 678", " es", "+34612345678"),
        "c": ("06 1234 5678", "IT", "+390612345678"),
        "d": ("07400 123456", "UK", "+447400123456"),
        "e": ("0171 2345678", "DE", "0171 2345678"),
        "f": ("0171 2345679", "FR", "0171 2345679"),
        "g": ("0033 6 19 63 11 51", "FR", "0033 6 19 63 11 51"),
        "h": ("+34 612 345 679", "FR", "+34 612 345 679"),
        "i": ("0171 2345670", "", "0171 2345670"),
        "j": ("", "FR", None),
        "k": ("06 19 63 11 52", "Frankreich", "+33619631152"),
        "l": ("612 345 671", "ESPANA", "+34612345671"),
        "m": ("(415) 555-0142", "U.S.A.", "+14155550142"),
        "n": ("0171 2345671", "Atlantis", "0171 2345671"),
    }
    people.feed("web", "tel:phone land:country", *(f"{who}1,{tel},{land}" for who, (tel, land, _) in phones.items()))
    found = people.build("country: DE")
    assert {who: row["phone"] for who, row in found.items()} == {who: each[2] for who, each in phones.items()}


def test_people_whose_records_have_all_gone_since_the_stitch_have_empty_rows(people):
    people.feed("web", "mail:email", "a1,a@x.com")
    people.build()
    web = people.workspace.context().lake.table("web")
    web.change(web.schema).commit()
    assert people.refresh() == {"a": {"person_id": "a", "email": None, "email_source": None, "email_source_key": None}}
