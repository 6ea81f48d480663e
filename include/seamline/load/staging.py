"""The parse step: writes the history of a day's waiting files, and notes where it is for the load step."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import xxhash
from pydantic import TypeAdapter

from seamline.context import Context, Outcome, counted
from seamline.lake.erasures import Suppression
from seamline.lake.history import History
from seamline.lake.inbox import Inbox, InboxEntry
from seamline.lake.ledger import Arrival, Delivery, Ledger, Load, Shape
from seamline.lake.parts import fresh_id
from seamline.lake.refusals import refusal_path
from seamline.lake.table import CACHES
from seamline.load.deliveries import Inputs, check_controls, unloaded
from seamline.load.history import shape_of
from seamline.load.parse import parse_arrivals, warnings_of


@dataclass(frozen=True)
class Staged:
    """Files that have been parsed, and that are not part of their table until its next commit."""

    id: int
    settings: str
    """A hash of the settings that they were parsed with."""
    arrivals: list[Arrival]
    history: History

    @property
    def deliveries(self) -> list[Delivery]:
        return [Delivery(*file, self.id) for file in zip(self.arrivals, self.history.files, strict=True)]

    def as_load(self, shape: Shape) -> Load:
        return Load(shape, self.history.rows, self.history.deletes, self.history.rejects)


_JSON = TypeAdapter(Staged)


def parse(context: Context, feed: str) -> Outcome:
    """Parse the files that the day has fetched for a feed."""
    consignments = [each for each in Inbox(context.lake.store, feed).read() if each.run_day == context.day]
    staged = stage_consignments(context, feed, Ledger.of(context.lake.table(feed)), consignments)
    if not staged:
        return Outcome("nothing new", {"files": 0, "read": 0, "rejected": 0})
    files = staged.history.files
    read, rejected = sum(file.read for file in files), sum(file.rejected for file in files)
    summary = f"{counted(len(files), 'file')}, {counted(read, 'row')}, {rejected:,} rejected"
    return Outcome(summary, {"files": len(files), "read": read, "rejected": rejected}, warnings_of(feed, files))


def stage_consignments(
    context: Context, feed: str, ledger: Ledger, consignments: Sequence[InboxEntry]
) -> Staged | None:
    """Parse the consignments' files that have yet to load, and check them against their control files."""
    staged = stage(context, feed, unloaded(ledger, Inputs(context.project.feeds[feed]), consignments))
    if staged:
        controls = {(control.path, control.day): control for each in consignments for control in each.controls}
        check_controls([*ledger.live, *staged.deliveries], controls.values())
    return staged


def stage(context: Context, feed: str, arrivals: list[Arrival]) -> Staged | None:
    """Parse the arrivals, unless an earlier step or attempt has parsed these very ones."""
    if not arrivals:
        return None
    store, path = context.lake.store, _note_path(context, feed)
    suppression = Suppression.of(context.lake)
    recipe = context.project.feeds[feed], context.project.timezone, suppression.version
    settings = xxhash.xxh3_64_hexdigest(repr(recipe).encode())
    with suppress(FileNotFoundError):
        staged = _JSON.validate_json(store.read_bytes(path))
        paths = (part.path for part in staged.as_load(shape_of(context.project.feeds[feed])).parts)
        if (staged.settings, staged.arrivals) == (settings, arrivals) and all(store.each(store.stat, paths)):
            return staged
    load_id = fresh_id()
    staged = Staged(load_id, settings, arrivals, parse_arrivals(context, feed, arrivals, load_id, suppression))
    store.sync(skip=CACHES)  # The commit may come from another process, which cannot know what this one wrote.
    store.write_bytes(path, _JSON.dump_json(staged))
    return staged


def unstage(context: Context, feed: str) -> None:
    """Delete the day's notes of parsed and of refused files."""
    context.lake.store.delete([_note_path(context, feed), refusal_path(feed, context.day)])


def _note_path(context: Context, feed: str) -> str:
    return f"staged/{feed}/{context.day}.json"
