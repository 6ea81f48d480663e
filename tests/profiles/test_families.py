import polars as pl

from seamline.config import column_families
from seamline.profiles.families import Family, Recipe
from seamline.tagged_rows import PERSON


class RecordCount(Family):
    def columns(self):
        return ["web_records"]

    def tables(self):
        return {"web"}

    def build(self, reader, warn):
        def count(people, records):
            counts = records.group_by(PERSON).agg(web_records=pl.len().cast(pl.Int64))
            return people.to_frame(PERSON).join(counts, PERSON, "left", maintain_order="left").drop(PERSON)

        return Recipe([reader.rows(table).select(PERSON) for table in reader.stitched], count)


def test_a_family_is_one_class_and_one_line_in_the_list(people, monkeypatch):
    monkeypatch.setattr(column_families, "FAMILIES", [*column_families.FAMILIES, f"{__name__}:RecordCount"])
    people.feed("web", "mail:email", "a1,a@x.com", "a2,a@y.com", "b1,b@x.com")
    people.workspace.write("sql/segments/regulars.sql", "SELECT email FROM customer_360 WHERE web_records > 1")
    found = people.build()
    assert list(found["a"]) == ["person_id", "email", "web_records", "email_source", "email_source_key"]
    assert people.workspace.rows("regulars", "email") == [("a@y.com",)]
    people.workspace.seamline("check")
