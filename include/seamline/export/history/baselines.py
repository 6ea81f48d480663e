"""Snapshots of the rows last delivered, which an export of changes compares with."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from datetime import date
from functools import partial

import polars as pl

from seamline.config.exports import PHONE_NORMALISERS, Normaliser
from seamline.destinations.cells import as_text
from seamline.engine import Rows
from seamline.errors import ConfigError
from seamline.export.hashing import Hashing, sha256
from seamline.export.history.log import ExportLog
from seamline.export.select import Selection
from seamline.lake.encrypted_rows import ENCRYPTED_SUFFIX, read_encrypted
from seamline.lake.parts import Part, conformed, read_part
from seamline.lake.table import stored_schema

_NAME = "baselines"
_FIRST_RULES, _RULES = 1, 2


@dataclass(frozen=True)
class Snapshot:
    """One table's rows as delivered, but before hashing, so that a newly hashed column never leaves as text."""

    paths: list[str]
    rows: int
    content: str
    hashing: str
    """Identifies the settings by which the rows were hashed, or otherwise shaped, on their way out."""
    rules: int = _FIRST_RULES
    """The version of the rules by which values were normalised."""

    def is_shaped_like(self, selection: Selection) -> bool:
        """Whether the settings are still the same. Version 0.1.0 counted the column of countries among them."""
        return self.hashing in (selection.shaping(), selection.shaping(with_countries=True))


State = dict[str, Snapshot]


class Baselines:
    """The states that the destination may be in, oldest first.

    Usually there is one. After a delivery that was cut short, or whose files a correction is about to replace, nobody
    knows which the recipient has read, so the next sends whatever differs from any of them.
    """

    def __init__(self, log: ExportLog, day: date) -> None:
        self._log = log
        self._day = day
        saved = log.read(_NAME) or {"day": str(day), "settled": False, "states": [{}]}
        self.last_day = date.fromisoformat(saved["day"])
        states = saved["states"][-1:] if saved["settled"] and self.last_day < day else saved["states"]
        self._states: list[State] = [
            {name: Snapshot(**snapshot) for name, snapshot in state.items()} for state in states
        ]
        self._next: State = {}

    def earlier(self, name: str) -> list[Snapshot | None]:
        return [state.get(name) for state in self._states]

    def add(self, name: str, selection: Selection) -> Snapshot:
        """Store the rows that are about to be compared and sent."""
        schema = stored_schema(selection.empty.to_arrow().schema)
        parts = selection.engine.write(selection.rows(), f"{self._log.folder}/{_NAME}", schema)
        paths, rows = [part.path for part in parts], sum(part.rows for part in parts)
        self._next[name] = Snapshot(paths, rows, selection.content, selection.shaping(), _RULES)
        return self._next[name]

    def as_sent(self, snapshot: Snapshot | None, selection: Selection) -> Rows:
        """A snapshot in today's columns, with the hashes that the recipient was given."""
        rows, hashing = self._rows(snapshot, selection), selection.hashing
        if snapshot and snapshot.rules == _FIRST_RULES:
            return rows.map(partial(hashed_by_first_rules, hashing))
        if snapshot and not snapshot.is_shaped_like(selection):
            # A column of phone numbers that was not hashed then is still as it was written.
            rows = rows.map(partial(hashing.without_countries.dialled, selection.columns))
        return rows.map(hashing.hashed)

    def _rows(self, snapshot: Snapshot | None, selection: Selection) -> Rows:
        engine, empty = selection.engine, selection.empty
        if not snapshot or not snapshot.paths:
            return engine.of(empty)
        if not set(selection.key) <= set(next(frames_of(self._log, snapshot), empty).columns):
            raise ConfigError(
                "the key has a column that was not in the last delivery, so rows cannot be matched",
                "Send the new column once before making it the key, or rename the export to start afresh.",
            )
        # Each part's size is not recorded. Guessing high gives each a task of its own.
        plain = [Part(path, snapshot.rows) for path in snapshot.paths if not path.endswith(ENCRYPTED_SUFFIX)]
        sealed = (read_encrypted(self._log.lake, path) for path in snapshot.paths if path.endswith(ENCRYPTED_SUFFIX))
        few = (engine.of(conformed(frame.lazy(), empty).collect()) for frame in sealed)
        return Rows.chain([engine.read_parts(plain, empty), *few]).of_size(snapshot.rows)

    def begin(self) -> None:
        """Record that the recipient may from now on be in the new state. Call it before anything is sent."""
        if _contents(self._next) != _contents(self._states[-1]):
            self._states.append(self._next)
        self._save(settled=False)

    def settle(self) -> None:
        """Record that the whole delivery has arrived."""
        self._save(settled=True)

    def _save(self, *, settled: bool) -> None:
        states = [{name: asdict(snapshot) for name, snapshot in state.items()} for state in self._states]
        self._log.sync()
        self._log.write(_NAME, {"day": str(self._day), "settled": settled, "states": states})


def frames_of(log: ExportLog, snapshot: Snapshot) -> Iterator[pl.DataFrame]:
    """A snapshot's rows, including those that an erasure has sealed until their removal is sent."""
    for path in snapshot.paths:
        if path.endswith(ENCRYPTED_SUFFIX):
            yield read_encrypted(log.lake, path)
        else:
            yield from map(pl.DataFrame, read_part(log.store, Part(path, 0)))


def rewrite_snapshots(log: ExportLog, rewrite: Callable[[str, Snapshot], Snapshot]) -> None:
    """Replace each snapshot with what `rewrite` makes of it and of the name that it is kept under."""
    if saved := log.read(_NAME):
        for state in saved["states"]:
            state.update({name: asdict(rewrite(name, Snapshot(**snapshot))) for name, snapshot in state.items()})
        log.sync()
        log.write(_NAME, saved)
    delete_unused_snapshots(log)


def forget_baselines(log: ExportLog) -> None:
    log.store.delete([f"{log.folder}/{_NAME}.json"])


def delete_unused_snapshots(log: ExportLog) -> None:
    states = (log.read(_NAME) or {}).get("states", [])
    needed = {path for state in states for snapshot in state.values() for path in snapshot["paths"]}
    log.store.delete(set(log.paths(_NAME)) - needed)


def _contents(state: State) -> dict[str, tuple[str, str, int]]:
    return {name: (snapshot.content, snapshot.hashing, snapshot.rules) for name, snapshot in state.items()}


def hashed_by_first_rules(hashing: Hashing, frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(
        sha256(_normalise(as_text(frame[name]), how, hashing.home)).alias(name)
        for name, how in hashing.normalisers.items()
    )


def _normalise(texts: pl.Series, how: Normaliser, country: str) -> pl.Series:
    if how == "exact":
        return texts
    if how in PHONE_NORMALISERS:
        numbers = pl.Series([text and _e164(text, country) for text in texts.str.strip_suffix(".0")], dtype=pl.String)
        return numbers if how == "phone" else numbers.str.strip_prefix("+")
    plain = texts.str.normalize("NFC").str.strip_chars().str.to_lowercase()
    if how == "compact":
        return plain.str.replace_all(r"[^\p{L}\p{M}\p{N}]", "")
    if how == "google_email":
        mailbox = plain.str.replace(r"[+@].*", "").str.replace_all(".", "", literal=True)
        return (mailbox + plain.str.extract(r"(@(?:gmail|googlemail)\.com)$")).fill_null(plain)
    return plain


def _e164(text: str, country: str) -> str | None:
    import phonenumbers

    try:
        number = phonenumbers.parse(text, country)
    except phonenumbers.NumberParseException:
        return None
    if phonenumbers.is_possible_number_with_reason(number) != phonenumbers.ValidationResult.IS_POSSIBLE:
        return None
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
