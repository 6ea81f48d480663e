"""After an erasure the whole lake is searched, and the receipt says what remains."""

import zipfile

import polars as pl
import pytest

from tests.support.shop import HEADER, MINA, OTTO, ZELDA, feed

EMAIL = ("--email", "zelda.q@mail.example")


def remains(shop):
    return {(each["place"], each["what"], each["why"][:24]) for each in shop.receipts[-1]["remains"]}


def test_nothing_remains_of_an_ordinary_customer(shop):
    shop.run(1, ZELDA, OTTO)
    assert "None remains" in shop.forget(*EMAIL).out
    assert (remains(shop), shop.receipts[0]["files_searched"] > 10) == (set(), True)


def test_a_file_that_is_named_after_her_is_not_loaded_twice(shop):
    shop.configure(feeds="notes: {courier: office, files: 'notes_*.csv', load: append, columns: {note: string}}")
    shop.workspace.write("drops/notes_zelda.q@mail.example.csv", "note\nhello\n")
    shop.run(1, ZELDA, OTTO)
    shop.forget(*EMAIL)
    assert ("state/notes", "the name of a file", "it is encrypted, and kep") in remains(shop)
    shop.workspace.write("drops/notes_other.csv", "note\nbye\n")
    shop.run(2)
    shop.workspace.seamline("reload", "notes")
    assert shop.rows("note", "_file", table="notes") == [("bye", "notes_other.csv"), ("hello", "notes_[erased].csv")]
    assert shop.traces("zelda") == {}


def test_partition_paths_lose_her_and_the_next_delivery_still_deletes_her_file(shop):
    export = "{table: customer_360, destination: crm, channel: none, path: 'by/{{column.email}}.csv'}"
    shop.configure(rest=f"destinations: {{crm: {{url: out}}}}\nexports: {{each: {export}}}")
    shop.run(1, ZELDA, OTTO, through="export")
    assert shop.traces("zelda.q").keys() & {str(each.relative_to(shop.lake)) for each in shop.lake.glob("exports/**/*")}
    shop.forget(*EMAIL)
    assert shop.traces("zelda") == {}
    shop.run(2, through="export")
    assert not [each for each in (shop.workspace.root / "out").rglob("*") if "zelda" in each.name]


def test_what_is_plainly_hers_goes_and_the_receipt_explains_the_rest(shop):
    parcels = feed("parcels", "id: string, customer: {tag: fk-customer}, ship_to: string, street: string, note: string")
    shop.configure(feeds=parcels, rest="stitch: {blocklist: {phone: 415-555-0142}}")
    rows = (
        "p1,,Zelda Quarrington,7 Juniper Walk,marzipan",
        "p2,c2,Zelda Quarrington,7 Juniper Walk,a gift",
        "p3,c2,Otto,,ask Zelda Quarrington first",
        "p4,,Zelda Quarrington,1 Other Road,",
    )
    shop.drop(1, *rows, feed="parcels", header="id,customer,ship_to,street,note")
    shop.run(1, ZELDA, OTTO, MINA.replace("312-555-0119", "415-555-0142"))
    shop.forget(*EMAIL)
    assert shop.rows("id", "ship_to", "street", "note", table="parcels") == [
        ("p2", None, None, "a gift"),
        ("p3", "Otto", None, "ask [erased] first"),
        ("p4", "Zelda Quarrington", "1 Other Road", None),
    ]
    assert remains(shop) >= {
        ("tables/parcels, column ship_to", "their name", "a name alone may be a na"),
        ("tables/customers, column phone", "their phone", "it is in `stitch.blockli"),
        ("seamline.yaml", "their phone", "Seamline does not edit t"),
    }
    assert shop.receipts[0]["tables"]["parcels"]["rows"] == 1
    assert not [path for path in shop.traces("Zelda", "0142") if path.startswith("erasures")]


def test_a_name_that_is_written_surname_first_stays_out_and_a_husband_loads(shop):
    shop.configure(feeds=feed("web", "id: string, name: {tag: full-name}, phone: {tag: phone}"))
    shop.drop(1, "c1,Aurélie,Vasseur,av@mail.example,415-555-0142,,,", header=HEADER)
    shop.run(1)
    shop.forget("--email", "av@mail.example")
    names = ("VASSEUR Aurélie", "Vasseur Aurelie", "VASSEUR Paul")
    shop.drop(2, *(f"w{at},{name},415-555-0142" for at, name in enumerate(names)), feed="web", header="id,name,phone")
    shop.run(2)
    assert shop.rows("name", "phone", table="web") == [("VASSEUR Paul", None)]


NOTES = "notes: {courier: office, files: 'notes/{{day}}/*', required: false, load: %s, columns: {note: %s}}"
HER_VALUES = ("zelda", "quarrington", "5550142", "555-0142")


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("to_zelda.q@mail.example.csv", "to_[erased].csv"),
        ("ZELDA.Q%40mail.example-2.csv", "[erased]-2.csv"),
        ("zelda_q_mail_example.csv", "[erased].csv"),
        ("QuarringtonZelda 1.csv", "[erased] 1.csv"),
        ("call_14155550142.csv", "call_[erased].csv"),
        ("jo.zelda.q@mail.example.csv", "jo.zelda.q@mail.example.csv"),
    ],
)
def test_a_later_file_that_is_named_after_her_loads_under_an_alias(shop, name, shown):
    shop.configure(feeds=NOTES % ("append", "string"))
    shop.run(1, ZELDA, OTTO)
    shop.forget(*EMAIL)
    shop.workspace.write(f"drops/notes/2025-01-02/{name}", "note\nhello\n")
    shop.run(2)
    shop.run(2)
    shop.workspace.seamline("reload", "notes")
    assert shop.rows("note", "_file", table="notes") == [("hello", f"notes/2025-01-02/{shown}")]
    assert f"{shown} of 2025-01-02 is out" in shop.workspace.seamline("undo", name).out
    assert bool(shop.traces(*HER_VALUES)) == (name == shown)


def test_partitions_and_members_of_archives_that_are_named_after_her_are_kept_out(shop):
    reviews = "reviews: {courier: office, files: '{{day}}.parquet', required: false, key: id, columns: "
    reviews += "{id: string, email: string}}"
    shop.configure(feeds=f"{reviews}\n{' ' * 18}{NOTES % ('append, max_bad_rows: 100%', 'integer')}")
    shop.run(1, ZELDA, OTTO)
    shop.forget(*EMAIL)
    for key, email in (("r1", "zelda.q%40mail.example"), ("r2", "otto%40mail.example")):
        (folder := shop.workspace.root / f"drops/2025-01-02.parquet/email={email}").mkdir(parents=True)
        pl.DataFrame({"id": [key]}).write_parquet(folder / "part-0.parquet")
    (folder := shop.workspace.root / "drops/notes/2025-01-02").mkdir(parents=True)
    with zipfile.ZipFile(folder / "all.zip", "w") as archive:
        archive.writestr("zelda.q@mail.example.csv", "note\n1\nbad\n")
    shop.run(2)
    assert "email=[erased]/part-0.parquet may have held" in shop.workspace.seamline("reload", "reviews").err
    assert (shop.rows("id", table="reviews"), shop.rows("note", table="notes")) == ([("r2",)], [(1,)])
    assert shop.traces(*HER_VALUES) == {}


@pytest.mark.parametrize("content", ["note\nbad\n", "note\n"], ids=["refused", "held"])
@pytest.mark.parametrize("is_later", [True, False])
def test_a_file_with_her_name_that_does_not_load_leaves_it_in_no_note_or_message(shop, content, is_later):
    shop.configure(feeds=NOTES % ("truncate", "integer"))
    shop.workspace.write("drops/notes/2025-01-01/all.csv", "note\n1\n")
    shop.run(1, ZELDA, OTTO)
    shop.workspace.write("drops/notes/2025-01-02/zelda.q@mail.example.csv", content)
    if not is_later:
        shop.run(2, code=1)
    shop.forget(*EMAIL)
    assert shop.traces(*HER_VALUES) == {}
    said = shop.run(2, code=1).err + shop.workspace.seamline("status", "--day", "2025-01-02", code=1).out
    assert ("[erased].csv" in said, "zelda" in said) == (True, False)
    assert shop.traces(*HER_VALUES) == {}
    shop.workspace.write("drops/notes/2025-01-02/zelda.q@mail.example.csv", "note\n2\n")
    shop.run(2)
    assert shop.rows("note", table="notes") == [(2,)]


def test_a_receipt_lists_nothing_of_other_people(shop):
    export = "{table: customer_360, destination: crm, channel: none, send: changes, path: '{{day}}.csv'}"
    shop.configure(rest=f"destinations: {{crm: {{url: out}}}}\nexports: {{all: {export}}}")
    london, maine = ZELDA.replace("415-555-0142", "+44 20 7946 0958"), OTTO.replace("212-555-0177", "2079460958")
    shop.run(1, london, maine, MINA, through="export")
    shop.run(2, maine.replace("Larch", "Birch"), "c4,Ines,Vidal,ines@mail.example,,,,")
    for email in ("mina@mail.example", "zelda.q@mail.example", "ines@mail.example"):
        shop.forget("--email", email)
    found = [[(each["place"], each["count"]) for each in receipt["remains"]] for receipt in shop.receipts]
    assert found == [[("exports/all", 1)], [("exports/all", 1)], []]
