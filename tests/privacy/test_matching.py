"""Whom a request means, and that nobody else is erased or kept out."""

import pytest

from tests.support.shop import MINA, OTTO, ZELDA, feed

SHARED = "the.qs@mail.example"
WIFE = f"c1,Zelda,Quarrington,{SHARED},415-555-0142,7 Juniper Walk,94110,false"
HUSBAND = f"c4,Barnaby,Quarrington,{SHARED},415-555-0142,7 Juniper Walk,94110,false"


@pytest.mark.parametrize("through", ["load", "refresh"])
def test_a_preview_changes_nothing(shop, through):
    shop.run(1, ZELDA, OTTO, "c5,Zelda,Quarrington,,415-555-0142,7 Juniper Walk,94110,", through=through)
    files = {path for path in shop.lake.rglob("*") if path.is_file()}
    result = shop.workspace.seamline("forget", "--email", "zelda.q@mail.example")
    assert "customers: 2 rows, 2 in history" in result.out
    assert "Nothing was erased" in result.err
    assert {path for path in shop.lake.rglob("*") if path.is_file()} == files


@pytest.mark.parametrize("option", [("--phone", "+1 (415) 555 0142"), ("--id", "customers:c1")])
def test_a_person_is_found_by_phone_or_record(shop, option):
    shop.run(1, ZELDA, OTTO)
    shop.forget(*option)
    assert shop.traces("Zelda", "Juniper") == {}
    assert shop.keys == ["c2"]
    assert "erased already" in shop.forget(*option).out


def test_an_id_that_was_merged_still_finds_the_person(shop):
    shop.run(1, ZELDA, OTTO, "c5,Z,Quarrington,zq@work.example,,,,")
    ids = shop.ids
    shop.run(2, ZELDA.replace("c1", "c5"))
    (merged,) = {ids["c1"], ids["c5"]} - {shop.ids["c1"]}
    shop.forget("--id", merged)
    assert shop.traces("Quarrington", "zq@work", ids["c1"], ids["c5"]) == {}
    assert shop.ids == {"c2": ids["c2"]}


def test_a_shared_email_erases_nobody_until_an_id_is_given(shop):
    shop.run(1, WIFE, HUSBAND, OTTO)
    ids, versions = shop.ids, shop.workspace.versions()
    refused = shop.forget("--email", SHARED, code=1).err
    assert all(text in refused for text in ("2 people match", ids["c1"], ids["c4"]))
    assert "different people's" in shop.forget("--email", SHARED, "--id", ids["c2"], code=1).err
    assert shop.workspace.versions() == versions

    shop.forget("--id", ids.pop("c1"))
    assert "another who has been erased" in shop.forget("--email", SHARED, code=1).err
    shop.run(2, WIFE, WIFE.replace("c1", "c8"), HUSBAND, HUSBAND.replace("c4,Barnaby", "c9,Imogen"))
    assert shop.traces("Zelda") == {}
    assert shop.rows("id", "email", "phone")[1:] == [(key, SHARED, "415-555-0142") for key in ("c4", "c9")]
    assert shop.keys == ["c2", "c4", "c9"]
    assert shop.ids.items() >= ids.items()


def test_a_housemate_whose_record_was_deleted_keeps_their_history(shop):
    shop.configure(customers="load: truncate")
    shop.run(1, WIFE, HUSBAND)
    shop.run(2, WIFE)
    assert "customers:c4" in shop.forget("--email", SHARED, code=1).err
    shop.forget("--id", shop.ids["c1"])
    shop.run(3, WIFE, HUSBAND)
    assert shop.rows("first", "email") == [("Barnaby", SHARED)]


def test_a_contacts_next_owner_loads_without_it(shop):
    shop.run(1, "c1,Margaret,Quarrington,mq@mail.example,415-555-0142,,,", OTTO)
    shop.forget("--email", "mq@mail.example")
    again = (
        "c5,Peggy,Quarrington,,415-555-0142,,,",
        "c6,M.,Quarrington,mq@mail.example,,,,",
        "c7,,,mq@mail.example,,,,",
    )
    shop.run(2, *again, "c8,Kofi,Adjei,kofi@mail.example,415-555-0142,,,")
    assert shop.rows("id", "email", "phone")[1:] == [("c8", "kofi@mail.example", None)]
    assert shop.traces("Quarrington", "mq@mail", "555-0142") == {}


def test_a_name_that_starts_alike_is_somebody_elses_and_a_misspelt_one_is_not(shop):
    shop.run(1, "c1,Marianne,Quarrington,mq@mail.example,415-555-0142,,,")
    shop.forget("--email", "mq@mail.example")
    names = ("Mark", "Martin", "Mairanne", "Mariane")
    shop.run(2, *(f"{name},{name},Quarrington,,415-555-0142,,," for name in names), "c9,,,mq @ mail.example,,,,")
    assert shop.keys == ["Mark", "Martin"]


def test_what_comes_under_a_new_key_of_theirs_goes_too(shop):
    shop.configure(feeds=feed("orders", "id: string, customer: {tag: fk-customer}, ship_to: string"))
    shop.run(1, ZELDA, OTTO)
    shop.forget("--email", "zelda.q@mail.example")
    shop.drop(2, "o1,c8,7 Juniper Walk", "o2,c2,90 Larch Road", feed="orders", header="id,customer,ship_to")
    again = ZELDA.replace("c1", "c8"), ZELDA.replace("c1", "c2")  # The second has a key that is Otto's.
    assert "under a new key, so 1 row with that key went" in shop.run(2, *again).err
    assert shop.traces("Juniper") == {}
    shop.run(3, "c8,Zelda,Quarrington,,,,,", OTTO.replace("Otto", "Ottokar"))
    assert (shop.rows("first"), shop.rows("id", table="orders")) == ([("Ottokar",)], [("o2",)])
    assert len(shop.receipts) == 2


def test_rows_with_no_known_customer_go_only_if_they_are_theirs(shop):
    columns = ["id", "customer", "person_id", "name", "email", "phone", "recipient_email", "recipient_name", "note"]
    declared = ", ".join(f"{name}: {'{tag: fk-customer}' if name == 'customer' else 'string'}" for name in columns)
    shop.configure(feeds=feed("orders", declared))
    hers = (
        "h1,guest7,,Zelda,zelda.q@mail.example,,,,",
        "h2,guest7,,Zelda,,,,,",
        "h3,walk-in,,Zelda,zelda.q@mail.example,,,,",
        "h4,,17,Zelda,'zelda.q@mail.example',,otto@mail.example,Otto,",
        "h5,,,Zelda Q,zq@work.example,415-555-0142,,,",
        'h6,,,,,,,,"{""email"": ""zelda.q@mail.example"", ""name"": ""Zelda""}"',
    )
    others = (
        "o1,walk-in,,Kofi,kofi@mail.example,,,,",
        "o2,,,Otto,otto@mail.example,,zelda.q@mail.example,Zelda,",
        "o3,,,Barnaby,bq@mail.example,415-555-0142,,,",
        "o4,c2,,Otto,zelda.q@mail.example,,,,ring (415) 555-0142 about 4155550142",
    )
    shop.drop(1, *hers, *others, feed="orders", header=",".join(columns))
    shop.run(1, ZELDA, OTTO)
    shop.forget("--email", "zelda.q@mail.example")
    assert shop.traces("Zelda", "555-0142", "guest7") == {}
    assert shop.rows("name", "email", "note", table="orders") == [
        ("Barnaby", "bq@mail.example", None),
        ("Kofi", "kofi@mail.example", None),
        ("Otto", "otto@mail.example", None),
        ("Otto", None, "ring [erased] about 4155550142"),
    ]


def test_junk_neither_finds_nor_blocks_anyone(shop):
    shop.configure(rest="stitch: {blocklist: {phone: 800-555-0100}}")
    shop.run(1, "c1,Zelda,Quarrington,none@mail.example,800-555-0100,7 Juniper Walk,94110,", OTTO)
    assert "belongs to nobody" in shop.forget("--email", "none@mail.example", code=1).err
    assert "belongs to nobody" in shop.forget("--phone", "8005550100", code=1).err
    shop.forget("--id", shop.ids["c1"])
    shop.run(2, "c5,Zelda,Amsel,none@mail.example,800-555-0100,,,")
    assert shop.rows("id", "email", "phone")[1] == ("c5", "none@mail.example", "800-555-0100")


def test_a_file_that_was_corrected_does_not_make_an_email_shared(shop):
    shop.run(1, ZELDA, OTTO.replace("otto@", "zelda.q@"))
    shop.run(1, ZELDA, OTTO)
    shop.forget("--email", "zelda.q@mail.example")
    assert shop.traces("zelda") == {}
    assert shop.rows("id", "email") == [("c2", "otto@mail.example")]


def test_a_file_that_was_undone_ties_nobody_to_the_key_that_it_gave_them(shop):
    shop.run(1, OTTO, MINA)
    shop.run(2, ZELDA.replace("c1", "c2"), "c3,Kofi,Adjei,kofi@mail.example,,,,", through="load")
    shop.workspace.seamline("undo", "customers_20250102.csv")
    shop.forget("--email", "zelda.q@mail.example")
    shop.forget("--email", "mina@mail.example")
    shop.run(3, "c4,Kofi,Adjei,kofi@mail.example,,,,", through="load")
    assert shop.traces("Zelda") == {}
    assert shop.rows("id", "email") == [("c2", "otto@mail.example"), ("c4", "kofi@mail.example")]


def test_a_request_can_come_before_the_person(shop):
    assert "Nobody in the lake matches" in shop.forget("--email", "zelda.q@mail.example").out
    assert "1 suppressed" in shop.run(1, ZELDA, OTTO).out
    assert shop.traces("Zelda") == {}
    assert shop.keys == ["c2"]


def test_what_has_only_loaded_is_stitched_first(shop):
    shop.run(1, ZELDA, "c5,Zelda,Quarrington,,415-555-0142,7 Juniper Walk,94110,", OTTO, through="load")
    shop.forget("--email", "zelda.q@mail.example")
    assert shop.traces("Zelda") == {}
    assert shop.keys == ["c2"]


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ((), 2, "say whom to erase"),
        (("--email", "zelda"), 1, "the email is not a valid one"),
        (("--email", ""), 1, "the email is not a valid one"),
        (("--phone", "12"), 1, "the phone is not a valid one"),
        (("--id", "0123abc"), 1, "nobody has that id"),
        (("--request", "7"), 2, "no request with that key"),
    ],
)
def test_a_request_that_names_nobody_is_refused(shop, options, code, message):
    assert message in shop.forget(*options, code=code).err
    assert not (shop.lake / "erasures").exists()


def test_other_peoples_rows_lose_only_the_mention(shop):
    columns = "id: string, buyer: {tag: fk-customer}, recipient: {tag: fk-customer}, gift_phone: integer, note: string"
    shop.configure(feeds=feed("gifts", columns))
    header, note = "id,buyer,recipient,gift_phone,note", "to zelda.q@mail.example cc lazelda.q@mail.example"
    shop.drop(1, f"g1,c2,c1,4155550142,{note}", "g2,c1,c2,,", "g3,c1,,,", "g3,c3,,,", feed="gifts", header=header)
    shop.run(1, ZELDA, OTTO, MINA)
    shop.forget("--email", "zelda.q@mail.example")
    assert shop.rows(*header.split(","), table="gifts") == [
        ("g1", "c2", None, None, "to [erased] cc lazelda.q@mail.example"),
        ("g3", "c3", None, None, None),
    ]


@pytest.mark.parametrize("refuses", ["true", "false"])
def test_an_erased_persons_opt_out_still_closes_a_shared_address(shop, refuses):
    shop.run(1, WIFE.replace("false", refuses), HUSBAND, OTTO)
    shop.forget("--id", shop.ids["c1"])
    shop.run(2, MINA)
    flags = dict(shop.rows("given_name", "email_opted_out", table="customer_360"))
    assert flags == {"Barnaby": refuses == "true", "Otto": False, "Mina": False}


def test_a_housemate_who_opted_out_can_opt_in_again(shop):
    shop.run(1, WIFE, HUSBAND.replace("false", "true"))
    shop.forget("--id", shop.ids["c1"])
    shop.run(2, HUSBAND)
    assert shop.rows("email_opted_out", table="customer_360") == [(False,)]


def test_rejected_opt_outs_that_outlive_retention_go_only_if_they_are_theirs(shop):
    shop.run(1, ZELDA, OTTO, "c2,Otto,c1,true", "c1,Zelda,ragged")
    shop.workspace.seamline("maintain")
    assert shop.traces("ragged")
    shop.forget("--email", "zelda.q@mail.example")
    assert shop.traces("Zelda", "ragged") == {}
    assert shop.rows("given_name", "email_opted_out", table="customer_360") == [("Otto", True)]
