import gzip
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ruamel.yaml import YAML

CUSTOMERS = """
    Customer #;FirstName;Last Name;E-mail;Mobile;Phone;ZIP;DOB;Größe: cm;Spend;Opt in;Updated At;Note
    1001;Ann;Lee;ann@example.com;4155550100;;12134;31/12/1980;170;1.234,50;1;2025-01-01 10:00;NA
    1002;Bo;Ray;bo@example.com;4155550101;;98101;02/01/1990;NULL;7;0;2025-01-01 11:00;x
"""


def draft(workspace, name, content, *options):
    text = workspace.seamline("draft", workspace.write(f"drops/{name}", content), *options).out
    (feed,) = YAML(typ="safe").load(text)["feeds"].values()
    return feed, text


def load(workspace, text):
    workspace.configure("name: test\ncouriers: {drops: {url: drops}}\n" + text)
    workspace.run(through="load")


def test_a_draft_has_types_a_key_and_tags_and_loads_its_sample(workspace):
    feed, text = draft(workspace, "customers_2025-01-01_0930.csv", CUSTOMERS)

    assert feed == {
        "courier": "drops",
        "files": "customers_{{day|format:'yyyy-MM-dd'}}_*.csv",
        "key": "customer",
        "updated": "updated_at",
        "columns": {
            "customer": {"type": "string", "header": "Customer #"},
            "first_name": {"type": "string", "tag": "given-name"},
            "last_name": {"type": "string", "tag": "surname"},
            "e_mail": {"type": "string", "tag": "email"},
            "mobile": {"type": "string", "tag": "phone"},
            "phone": {"type": "string", "tag": "phone-2"},
            "zip": {"type": "string", "tag": "postal"},
            "dob": {"type": "date", "format": "dd/MM/yyyy", "tag": "birthdate"},
            "grosse_cm": {"type": "integer", "nulls": ["NULL"], "header": "Größe: cm"},
            "spend": {"type": "decimal(18,2)", "decimal_mark": ","},
            "opt_in": "boolean",
            "updated_at": "datetime",
            "note": "string",
        },
    }
    load(workspace, text)
    assert workspace.rows("customers", "customer", "dob", "grosse_cm", "spend", "note") == [
        ("1001", date(1980, 12, 31), 170, Decimal("1234.50"), "NA"),
        ("1002", date(1990, 1, 2), None, 7, "x"),
    ]


@pytest.mark.parametrize(
    ("header", "values", "kind"),
    [
        ("v", ["02134", "98101"], "string"),
        ("v", ["+14155550100"], "string"),
        ("v", ["4111111111111111"], "string"),
        ("v", ["F", "F"], "string"),
        ("v", ["1", "x"], "string"),
        ("store_id", ["1", "2"], "string"),
        ("v", ["0", "1"], "integer"),
        ("v", ["20240305"], "integer"),
        ("ship_date", ["20240305"], "date"),
        ("v", ["Y", "N"], "boolean"),
        ("v", ["12.00"], "decimal(18,2)"),
        ("price", ["12"], "decimal(18,2)"),
        ("v", ["1.5"] * 2000 + ["0.125"], "decimal(18,4)"),
        ("v", ["47.606209"], "float"),
        ("v", ["2024-03-05", "2024-03-05T10:00Z"], "datetime"),
    ],
)
def test_types(workspace, header, values, kind):
    feed, _ = draft(workspace, "a.csv", "\n".join([f"{header},other", *(f"{value},x" for value in values)]))

    assert feed["columns"][header] == kind


def test_ambiguous_dates_are_left_to_the_user(workspace):
    feed, text = draft(workspace, "a.csv", "id,joined\n1,02/01/2014\n")

    assert feed["columns"]["joined"] == "date"
    assert "ambiguous: set `format`" in text


def test_order_lines_get_a_key_of_two_columns(workspace):
    content = "order_id,line_no,order_date,qty\n1,1,2025-01-01,2\n1,2,2025-01-01,1\n2,1,2025-01-01,1\n"

    feed, _ = draft(workspace, "a.csv", content)

    assert feed["key"] == ["order_id", "line_no"]
    assert feed["columns"]["qty"] == {"type": "integer", "tag": "txn-item/item-quantity"}


def test_a_file_of_changes_is_keyed_by_its_id_alone(workspace):
    content = "id,store_id,updated\n" + "".join(f"{row % 9},{row},2025-01-01\n" for row in range(10))

    assert draft(workspace, "a.csv", content)[0]["key"] == "id"


def test_shops_are_not_people(workspace):
    feed, _ = draft(workspace, "a.csv", "id,name,phone,city\n1,Corner Shop,415 555 0100,Bath\n")

    assert set(feed["columns"].values()) == {"string"}


def test_a_file_with_no_key_is_appended(workspace):
    feed, text = draft(workspace, "visits.csv", "email,page\nann@example.com,a\nann@example.com,a\n")

    assert feed["load"] == "append"
    load(workspace, text)
    assert len(workspace.rows("visits")) == 2


def test_parquet_keeps_its_types(workspace):
    pq.write_table(pa.table({"id": [1], "paid": [Decimal("1.50")], "tags": [["a"]]}), workspace.root / "a.parquet")

    feed, _ = draft(workspace, "a.parquet", (workspace.root / "a.parquet").read_bytes())

    assert feed["columns"] == {"id": "integer", "paid": "decimal(3,2)", "tags": "string"}


def test_read_settings_go_into_the_feed(workspace):
    _, text = draft(
        workspace, "a.csv", "id,shop\n1,Café\n".encode("cp1252"), "--read", "encoding=cp1252", "--name", "b"
    )

    load(workspace, text)
    assert workspace.rows("b", "shop") == [("Café",)]


def test_the_projects_key_opens_an_encrypted_sample(workspace, pgp_project, pgp_key):
    workspace.configure(f"name: test\ncouriers: {{drops: {{url: drops, pgp: {pgp_project}}}}}\n")

    feed, _ = draft(workspace, "a.csv.gz.pgp", pgp_key.encrypt(gzip.compress(b"id,visits\n1,2\n")))

    assert feed["columns"] == {"id": "string", "visits": "integer"}


def test_a_sample_needs_rows(workspace):
    assert "a.csv: the file has no rows" in workspace.seamline("draft", workspace.write("a.csv", "id\n"), code=1).err


def test_a_european_file_gets_its_tags_and_one_order_of_dates(workspace):
    content = """
        Kunden-Nr;Vorname;Nachname;Geburtsdatum;Telefon;Straße;Ort;Land;Newsletter;Geändert am
        1;Käthe;Weiß;31.12.1980;0171 2345678;Mühlenweg 1;Köln;DE;ja;01.03.2025 10:00
    """
    feed, text = draft(workspace, "kunden.csv", content)

    tags = [column["tag"] for column in feed["columns"].values() if isinstance(column, dict) and "tag" in column]
    assert tags == ["given-name", "surname", "birthdate", "phone", "address", "city", "country"]
    assert feed["updated"] == "geandert_am"
    load(workspace, text)
    ((newsletter, changed),) = workspace.rows("kunden", "newsletter", "geandert_am")
    assert (newsletter, changed.date()) == (True, date(2025, 3, 1))


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("a_01.03.2025.csv", "a_{{day|format:'dd.MM.yyyy'}}.csv"),
        ("a_31032025.csv", "a_{{day|format:'ddMMyyyy'}}.csv"),
        ("a_03-31-2025.csv", "a_{{day|format:'MM-dd-yyyy'}}.csv"),
        ("a_01-03-2025.csv", "a_*-*-*.csv"),
    ],
)
def test_a_date_that_ends_in_its_year_is_recognised_if_its_order_is_clear(workspace, name, pattern):
    assert draft(workspace, name, "id\n1\n")[0]["files"] == pattern


def test_the_courier_is_the_projects_first(workspace):
    workspace.configure("name: test\ncouriers: {office: {url: drops}}")
    assert draft(workspace, "a.csv", "id\n1\n")[0]["courier"] == "office"


def test_an_apis_reply_is_not_drafted_as_one_row(workspace):
    reply = '{"data": [{"id": 1, "name": {"first": "Ann", "last": "Lee"}}], "total": 1}'
    error = workspace.seamline("draft", workspace.write("a.json", reply), code=1).err
    assert "`--read row_path=…`: they seem to be in `data`" in error
    assert draft(workspace, "a.json", reply, "--read", "row_path=data")[0]["columns"]["name_last"]["tag"] == "surname"
