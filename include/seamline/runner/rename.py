"""`seamline rename`: gives a feed or an export another name, in the project's files and in its lake."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from seamline.config.base import suggest
from seamline.config.consent import STATEMENTS
from seamline.config.loader import PROJECT_FILE, project_of, read_document
from seamline.config.project import BUILT_IN_TABLES, SQL_FOLDERS, Project, destination_for, sends_changes, sql_files
from seamline.config.renaming import Addition, Edit, edited, edited_file, name_edits, target_additions
from seamline.config.templates import variables
from seamline.connections import Connections
from seamline.context import Context
from seamline.errors import ConfigError
from seamline.lake import Lake
from seamline.lake.inbox import Inbox
from seamline.lake.ledger import Ledger
from seamline.lake.renames import Kind, Rename, Renames
from seamline.runner import moving
from seamline.runner.dropped import stored_names
from seamline.runner.verify import require_whole
from seamline.sql.renaming import edited_queries
from seamline.stitch.ids.renaming import require_renamable
from seamline.stores.locks import locked

_KINDS: tuple[Kind, ...] = get_args(Kind)
_NAMING_A_PATH = {"feed": {"table"}, "export": {"export", "campaign_name", "list_name", "export_id"}}


def rename(root: Path, connections: Connections, old: str, new: str) -> Iterator[str]:
    """Lines that say what has been done. Whatever is refused is refused before anything changes."""
    if not re.fullmatch(r"[A-Za-z]\w*", new, re.ASCII):
        raise ConfigError(
            f"`{new}` is not a valid name", "Start with a letter, then use letters, digits and underscores."
        )
    written = read_document(root)
    if not isinstance(written, dict) or not all(isinstance(written.get(f"{k}s") or {}, dict) for k in _KINDS):
        project_of(root, written)
    # The whole project may not be valid until its references have been edited.
    bare = project_of(root, {key: written[key] for key in ("name", "lake") if key in written})
    lake = Lake.open(bare, connections) if Lake.exists(bare, connections) else None
    with ExitStack() as stack:
        if lake:
            stack.enter_context(locked(lake.store, "rename", "renaming something"))
            written = read_document(root)
        record = Renames.of(lake.store) if lake else Renames()
        if not (wanted := _meant(written, lake, record, old, new)):
            yield f"`{old}` has already been renamed to `{new}`."
            return
        # Another copy of the project may have moved the lake's part.
        is_moved = lake and wanted in record.copied and old not in stored_names(lake.store, wanted.kind)
        to_move = lake if record.unfinished or not is_moved else None
        if not record.unfinished:
            _require_free(root, written, to_move, wanted)
        project, files, kept = _edited_project(root, written, lake, wanted)
        context = Context(project, connections, project.today())
        if to_move and not record.unfinished:
            require_whole(context, dropped_too=True)
            if wanted.kind == "feed":
                require_renamable(context.lake)
            record = replace(record, unfinished=wanted, is_copying=True).save(to_move.store)
        for path, content in files.items():
            _replace_file(path, content)
            yield f"Edited {path.relative_to(root)}."
        if to_move:
            _move(context, record, wanted)
    yield f"Renamed the {wanted.kind} `{old}` to `{new}`."
    yield from (f"The export `{name}` still sends it as `{old}`, which is now its `target`." for name in kept)
    for name, export in project.exports.items():
        is_concerned = name == new if wanted.kind == "export" else new in export.tables
        if is_concerned and export.path and _NAMING_A_PATH[wanted.kind] & {*variables(export.layout.template)}:
            yield f"The path of the export `{name}` depends on the name, so tell its recipient."


def _meant(written: Any, lake: Lake | None, record: Renames, old: str, new: str) -> Rename | None:
    """Whether a feed or an export is meant. None if it has been done."""
    if record.unfinished and record.unfinished[1:] == (old, new):
        return record.unfinished
    record.require_finished()
    declared = {kind: set(written.get(f"{kind}s") or ()) for kind in _KINDS}
    stored = {kind: stored_names(lake.store, kind) if lake else set() for kind in _KINDS}
    by_hand = [Rename(kind, old, new) for kind in _KINDS if new in declared[kind] and old not in declared[kind]]
    for each in by_hand:
        if old in stored[each.kind]:
            return each
    if any(each in record.copied for each in by_hand):
        return None
    if len(kinds := [kind for kind in _KINDS if old in declared[kind]]) > 1:
        remedy = f"Rename the one that you mean in {PROJECT_FILE}, then run this again."
        raise ConfigError(f"both a feed and an export are named `{old}`", remedy)
    if kinds:
        return Rename(kinds[0], old, new)
    for kind in _KINDS:
        if old in stored[kind]:
            unknown = declared[kind] - stored[kind]
            remedy = suggest(new, unknown) if unknown else f"Put `{old}` back in {PROJECT_FILE}, under either name."
            raise ConfigError(f"the project has no {kind} named `{old}` or `{new}`", remedy)
    names = {name for each in (*declared.values(), *stored.values()) for name in each} - {new}
    raise ConfigError(f"there is no feed or export named `{old}`", suggest(old, names))


def _require_free(root: Path, written: Any, lake: Lake | None, rename: Rename) -> None:
    kind, old, new = rename
    own = set(written.get(f"{kind}s") or ())
    is_taken = {old, new} <= own
    if kind == "feed":
        queries = (path.stem for folder in SQL_FOLDERS for path in sql_files(root, folder))
        tables = {*(own - {old, new}), *queries, *BUILT_IN_TABLES, STATEMENTS}
        is_taken |= new.lower() in map(str.lower, tables)
    if is_taken:
        what = "a table" if kind == "feed" else "an export"
        raise ConfigError(f"the project already has {what} named `{new}`", "Choose another name.")
    if lake and _is_in_use(lake, kind, new):
        remedy = "Choose another name"
        if kind == "feed" and new not in own:
            remedy += ", or delete that with `seamline prune`"
        raise ConfigError(f"the lake already has data under the name `{new}`", f"{remedy}.")


def _is_in_use(lake: Lake, kind: Kind, name: str) -> bool:
    """A feed that has run and found no file has nothing to lose."""
    if kind == "export":
        return any(lake.store.walk(f"exports/{name}"))
    table = lake.table(name)
    if table.exists and (not Ledger.is_kept_by(table) or Ledger.of(table).deliveries):
        return True
    return any(entry.arrivals for entry in Inbox(lake.store, name).read())


def _edited_project(
    root: Path, written: Any, lake: Lake | None, rename: Rename
) -> tuple[Project, dict[Path, bytes], list[str]]:
    """The project as it will be, the new content of its files, and the exports that get a `target`."""
    kind, old, new = rename
    edits: list[Edit | Addition] = [*name_edits(root, written, kind, old, new)]
    project, files, kept = project_of(root, edited(written, edits)), {}, []
    if kind == "feed":
        files = edited_queries(root, old, new)
        kept = _exports_that_show(project, lake, new) if lake else []
        edits = [*target_additions(written, kept, old, new), *edits]
        project = project_of(root, edited(written, edits))
    if edits:
        files[root / PROJECT_FILE] = edited_file(root, written, edits)
    for path in files:
        if not (os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)):
            remedy = f"Run this as a user who may, or write `{new}` for `{old}` there and run it again."
            raise ConfigError("this file cannot be written", remedy, file=str(path))
    return project, files, kept


def _exports_that_show(project: Project, lake: Lake, table: str) -> list[str]:
    """The exports whose recipients or baselines know the table by its own name, since they give it no `target`."""
    sent, found = stored_names(lake.store, "export"), []
    for name, export in project.exports.items():
        if table not in export.tables or isinstance(export.target, str) or table in export.target:
            continue
        is_in_path = export.path and {"target", "group_name"} & {*variables(export.layout.template)}
        is_in_baselines = len(export.tables) > 1 and sends_changes(project, export)
        has_sent = name in sent or sent - project.exports.keys()  # It may have been renamed too.
        if has_sent and (destination_for(project, export).separate_targets or is_in_path or is_in_baselines):
            found.append(name)
    return found


def _replace_file(path: Path, content: bytes) -> None:
    real = path.resolve()
    draft = real.with_name(f".{real.name}.partial")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    shutil.copymode(real, draft)
    draft.replace(real)


def _move(context: Context, record: Renames, rename: Rename) -> None:
    store = context.lake.store
    with ExitStack() as stack:
        if rename.kind == "export":
            stack.enter_context(locked(store, f"export.{rename.old}", f"sending the export `{rename.old}`"))
        if record.is_copying:
            moving.copy(context, rename)
            record = record.with_copied(rename).save(store)
        moving.finish(replace(context), rename)  # It opens the lake afresh, with the new name.
    replace(record, unfinished=None).save(store)
