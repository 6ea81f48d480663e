import pytest

from seamline.config.loader import load_project
from seamline.sql.column_lineage import SourceColumn, source_columns
from seamline.sql.lineage import Lineage

PROJECT = """
name: test
couriers: {office: {url: drops}}
feeds:
  shop:
    courier: office
    files: a.csv
    key: id
    columns: {id: string, Phone: {tag: phone}, land: {tag: country}, note: string}
  web: {courier: office, files: b.csv, key: id, columns: {id: string, tel: {tag: phone-work}}}
"""


def lineage_of(workspace, settings="", **queries):
    for name, text in queries.items():
        workspace.write(f"sql/{'domain' if name == 'guests' else 'segments'}/{name}.sql", text)
    workspace.configure(PROJECT + settings)
    return Lineage(load_project(workspace.root))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT phone AS X FROM Shop WHERE land = 'FR'", "shop.Phone"),
        ("SELECT (s.phone) AS x FROM shop s JOIN web USING (id)", "shop.Phone"),
        ("SELECT tel AS x FROM shop JOIN web ON phone = tel", "web.tel"),
        ("SELECT trim(phone) AS x FROM shop", "~shop.Phone"),
        ("SELECT coalesce(phone, w.tel) AS x FROM shop JOIN web w USING (id)", "~shop.Phone ~web.tel"),
        ("SELECT trim(phone) AS a, a AS x FROM shop", "~shop.Phone"),
        ("SELECT land AS phone, phone AS x FROM shop", "shop.Phone"),
        (
            "WITH a AS (SELECT * EXCEPT (land) FROM shop), b(i, x) AS (SELECT id, phone FROM a) SELECT b.* FROM b",
            "shop.Phone",
        ),
        ("WITH shop AS (SELECT tel AS phone FROM web) SELECT phone AS x FROM shop", "web.tel"),
        ("SELECT * FROM (SELECT land, phone FROM shop) t(y, x)", "shop.Phone"),
        ("SELECT x FROM web AS w(i, x)", "web.tel"),
        ("SELECT id, phone AS x FROM shop UNION ALL (SELECT * FROM web) UNION SELECT 'a', 'b'", "shop.Phone web.tel"),
        ("SELECT phone AS x FROM shop EXCEPT SELECT tel FROM web", "shop.Phone"),
        ("SELECT (SELECT max(tel) FROM web WHERE web.id = shop.land) AS x FROM shop", "~web.tel"),
        ("SELECT x FROM shop LATERAL VIEW explode(split(phone, ';')) p AS x", "~shop.Phone"),
        ("WITH RECURSIVE r(x) AS (SELECT phone FROM shop UNION SELECT x FROM r) SELECT x FROM r", "shop.Phone"),
        ("SELECT phone AS x FROM customer_360", "shop.Phone web.tel"),
        ("SELECT phone_work AS x FROM customer_360", "web.tel"),
        ("SELECT phone_source AS x FROM customer_360", ""),
        ("SELECT note AS x FROM shop", ""),
        ("SELECT person_id AS x FROM shop", ""),
        ("SELECT * FROM VALUES (1) t(x)", ""),
        ("SELECT x FROM seg", ""),
        ("SELECT x FROM nowhere", ""),
        ("SELECT x FROM (", ""),
    ],
)
def test_a_column_is_followed_to_the_tagged_columns_behind_it(workspace, query, expected):
    """`~` marks a column that went through an expression."""
    found = source_columns(lineage_of(workspace, seg=query), "seg", "x")
    assert [f"{'' if each.is_copy else '~'}{each.table}.{each.column}" for each in found] == expected.split()


def test_a_tagged_column_is_its_own_source_and_the_way_to_it_is_told(workspace):
    lineage = lineage_of(
        workspace,
        "tables: {guests: {key: id, tags: {cell: phone-cell}}}",
        guests="SELECT id, trim(phone) AS cell, land FROM shop",
        seg="SELECT phone_cell, land FROM customer_360 JOIN guests USING (person_id)",
    )
    assert source_columns(lineage, "shop", "land") == [SourceColumn("shop", "land", ("country",), True, ())]
    assert source_columns(lineage, "seg", "land") == [
        SourceColumn("shop", "land", ("country",), True, ("seg", "guests"))
    ]
    (cell,) = source_columns(lineage, "seg", "phone_cell")
    assert cell == SourceColumn("guests", "cell", ("phone-cell",), True, ("seg", "customer_360"))
