"""Gives Stitch's results a table's new name, so that its records keep their ids."""

from dataclasses import replace

import polars as pl

from seamline.context import Context
from seamline.errors import DataError
from seamline.kernels.texts import Texts
from seamline.lake import Lake, Table
from seamline.lake.blocklist import BLOCKED_CELLS_FOLDER, blocked_parts
from seamline.lake.parts import read_part
from seamline.stitch.fields import SOURCE
from seamline.stitch.ids.departed import parts_of, write_departed
from seamline.stitch.match.model import Model
from seamline.stitch.records import RecordLayout, Records
from seamline.stitch.snapshot import FORMER_NAMES, SnapshotFiles
from seamline.stitch.state import (
    DEPARTED_FOLDER,
    IDENTITIES,
    QUALITY_FILE,
    SNAPSHOT_FOLDER,
    Written,
    catch_up,
    copy_file,
    drafting,
    publish,
    read_quality,
)
from seamline.stitch.step import checked_condition, tags_digest


def require_renamable(lake: Lake) -> None:
    identities = lake.table(IDENTITIES)
    damaged = checked_condition(lake, identities).damaged if identities.exists else ()
    if any(path.startswith(DEPARTED_FOLDER) for path in damaged):
        remedy = "Run `seamline run --through stitch` first, with the feed under its old name."
        raise DataError("Stitch's list of departed records is damaged", remedy)


def rename_table(context: Context, old: str, new: str) -> None:
    """Publish `identities` with `new` in place of `old`. The next stitch redoes every record under the stored model."""
    lake, store = context.lake, context.lake.store
    identities = lake.table(IDENTITIES)
    if not identities.exists:
        return
    require_renamable(lake)
    catch_up(lake, identities)
    state, condition = identities.state, checked_condition(lake, identities)
    parts = [*identities.parts, *parts_of(identities)]
    names = (batch[0] for part in parts for batch in read_part(store, part, ["source_table"]))
    if not any((pl.Series(some) == old).any() for some in names):
        return

    renamed = pl.col("source_table").replace(old, new)
    inputs = state["inputs"] | {"tables": ""}
    with drafting(identities) as change:
        folder, empty = change.state_folder, pl.DataFrame(change.schema.empty_table())  # 0.1.0 had fewer columns.
        batches = (pl.concat([empty, pl.DataFrame(batch)], how="diagonal_relaxed") for batch in identities.batches())
        change.write(rows.with_columns(renamed).to_arrow() for rows in batches)
        listed = (pl.DataFrame(batch) for part in parts_of(identities) for batch in read_part(store, part))
        departed = write_departed(store, folder, (rows.with_columns(renamed) for rows in listed))
        for number, part in enumerate([] if condition.damaged else blocked_parts(identities)):
            with store.create(f"{folder}/{BLOCKED_CELLS_FOLDER}/{number:05}.parquet") as file:
                pl.read_parquet(store.read_bytes(part.path)).with_columns(renamed).write_parquet(file)
        if condition.has("rows"):
            _carry_over(identities, folder, "rows")
        if condition.has_model and inputs["tags"] == tags_digest(context.project, {new: old}):
            _carry_over(identities, folder, "counts")
            model = Model.from_bytes(store.read_bytes(SnapshotFiles.of(identities).model))
            store.write_bytes(SnapshotFiles(folder).model, _with_source_renamed(model, old, new).to_bytes())
            inputs["tags"] = tags_digest(context.project)
        else:
            inputs["tags"] = ""
    former = dict(state.get(FORMER_NAMES, {}))
    former[new] = former.pop(old, old)
    rows = {new if name == old else name: size for name, size in state.get("rows", {}).items()}
    state = (
        state
        | {"inputs": inputs, FORMER_NAMES: former, "rows": rows}
        | ({} if condition.has("rows") else {"slots": None})
    )
    quality = {} if QUALITY_FILE in condition.damaged else read_quality(identities)
    publish(lake, change, Written({IDENTITIES: []}, state["shards"], {}, quality, departed), state)


def _carry_over(identities: Table, folder: str, name: str) -> None:
    for entry in identities.store.list(f"{identities.state_folder}/{SNAPSHOT_FOLDER}", name):
        copy_file(identities.store, entry.path, entry.path.replace(identities.state_folder, folder, 1))


def _with_source_renamed(model: Model, old: str, new: str) -> Model:
    tags = {"name": ("given-name",)}
    layout = RecordLayout.fitting([tags])
    packed = layout.pack(pl.DataFrame({"name": ["", ""]}), tags, "US", pl.Series([old, new]))
    before, after = Records.index(Texts.of(packed), layout).values([SOURCE]).tolist()
    # The weights are in the order of the sources' sizes and then of their hashes, so no two sizes may stay equal.
    sizes = model.frequencies.sources
    in_order = sorted(sizes, key=lambda source: (sizes[source], -source))
    sizes = {after if source == before else source: sizes[source] + place for place, source in enumerate(in_order)}
    return replace(model, frequencies=replace(model.frequencies, sources=sizes))
