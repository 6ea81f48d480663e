"""Takes erased people out of the stored statements. The erasure's hashes keep them out from then on."""

import polars as pl

from seamline.consent.addresses import KINDS, AddressReader
from seamline.consent.schema import SEVERAL
from seamline.lake.erasures import Suppression
from seamline.privacy.filter.erased import alone, has_key
from seamline.privacy.filter.roles import PERSON as PERSON_KIND

_PLACE = "_place"


def without_erased(erased: Suppression, reader: AddressReader, statements: pl.DataFrame) -> pl.DataFrame:
    """The statements that are not an erased person's, without such a person's records and addresses."""
    rows = statements.with_row_index(_PLACE)
    records = rows.select(_PLACE, table="source", key="record_key")
    keys = _listed(rows, pl.col("_keys").str.split(SEVERAL)).select(_PLACE, _parts(" ", "namespace", "key"))
    people = _listed(rows, pl.col("person_ids"))
    people = people.with_columns(is_erased=pl.Series(has_key(erased, PERSON_KIND, people["item"])))
    theirs = [
        _erased_records(erased, records)[_PLACE],
        people.group_by(_PLACE).agg(pl.col("is_erased").all()).filter("is_erased")[_PLACE],
        *(own.filter(has_key(erased, f"fk-{name}", own["key"]))[_PLACE] for (name,), own in keys.group_by("namespace")),
    ]
    rows = rows.filter(~pl.col(_PLACE).is_in(pl.concat(theirs).implode()))

    for kind in KINDS:
        texts = _listed(rows, pl.col(kind).str.split(SEVERAL), "_country")
        found = reader.found(kind, texts["item"], texts["_country"])
        gone = texts[found.filter(erased.holds(alone(kind), found["address"]))["place"]]
        # A rejected line may hold several people's addresses. Any other row with their address is theirs.
        rows = rows.filter(pl.col("_is_rejected") | ~pl.col(_PLACE).is_in(gone[_PLACE].implode()))
        left = (
            pl.col(kind).str.split(SEVERAL).list.eval(pl.element().filter(~pl.element().is_in(gone["item"].implode())))
        )
        rows = rows.with_columns(left.list.join(SEVERAL).replace("", None))

    covered = _listed(rows, pl.col("_covered")).select("item", _parts(":", "kind", "value"))
    links = covered.filter(kind="record").select("item", _parts(":", "table", "key", of="value"))
    gone_values = [_erased_records(erased, links)["item"]]
    for kind in KINDS:
        own = covered.filter(kind=kind)
        gone_values.append(own.filter(erased.holds(alone(kind), own["value"]))["item"])
    is_kept = ~pl.element().is_in(pl.concat(gone_values).implode())
    return rows.with_columns(pl.col("_covered").list.eval(pl.element().filter(is_kept))).drop(_PLACE)


def _listed(rows: pl.DataFrame, items: pl.Expr, *kept: str) -> pl.DataFrame:
    return rows.select(_PLACE, *kept, item=items).explode("item").drop_nulls("item")


def _parts(separator: str, first: str, rest: str, of: str = "item") -> pl.Expr:
    return pl.col(of).str.splitn(separator, 2).struct.rename_fields([first, rest]).struct.unnest()


def _erased_records(erased: Suppression, records: pl.DataFrame) -> pl.DataFrame:
    found = (own.filter(erased.holds(f"record {table}", own["key"])) for (table,), own in records.group_by("table"))
    return pl.concat([records.clear(), *found])
