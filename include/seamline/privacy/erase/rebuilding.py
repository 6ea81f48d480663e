"""Runs the steps of a day that an erasure needs. A step that fails holds up only what it makes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date
from functools import partial

import xxhash

from seamline.config.plan import Kind, Step, make_plan, tables_made_by
from seamline.context import Context
from seamline.errors import ConfigError, DataError
from seamline.events.step import attribute, map_users, users_are_current
from seamline.lake.erasures import Suppression
from seamline.lake.inbox import Inbox
from seamline.load.step import load
from seamline.privacy.erase.scrubbing import scrub
from seamline.privacy.tables import lake_table
from seamline.profiles.step import refresh
from seamline.sources.steps import after_load, fetch_buffered
from seamline.sql.lineage import Lineage
from seamline.sql.tables.builder import build_domain
from seamline.stitch.checksums import damaged_files
from seamline.stitch.job import with_sources
from seamline.stitch.state import CHANGES, IDENTITIES, SCHEMAS
from seamline.stitch.step import stitch, stitched_tables, tables_digest

_STEPS: dict[Kind, Callable[[Context], object]] = {
    "users": map_users,
    "domain": build_domain,
    "stitch": stitch,
    "attribution": attribute,
    "refresh": refresh,
}


def on_latest_day(context: Context) -> Context:
    """The context for the day of the last run, so that tables which depend on the date keep their other rows."""
    days = sorted((entry.path.removeprefix("runs/") for entry in context.lake.store.list("runs")), reverse=True)
    ran = (date.fromisoformat(day) for day in days if any(context.lake.store.list(f"runs/{day}", "refresh.")))
    return replace(context, day=next(ran, date.fromisoformat(days[0]) if days else context.day))


def is_behind(context: Context) -> bool:
    """Whether records have loaded since the last stitch, or what it left is outdated or damaged."""
    lake, identities = context.lake, context.lake.table(IDENTITIES)
    tables = [lake.table(tagged.name) for tagged in stitched_tables(context.project)]
    lineage, unmade = Lineage(context.project), [table.name for table in (identities, *tables) if not table.exists]
    is_due = any(lake.table(source).exists for name in unmade for source in lineage.upstream(name))
    if is_due or not identities.exists:
        return is_due
    sources = {name: source for table in tables for name, source in with_sources(lake, table).items()}
    made_from = (each for table in sources.values() for each in table.state.get("made_from", {}).items())
    return (
        identities.schema.names != SCHEMAS[IDENTITIES].names  # An earlier version did not say how strong a link is.
        or identities.state["inputs"]["tables"] != tables_digest(tables)
        or any(sources[name].stamp != stamp for name, stamp in made_from)
        or not users_are_current(context)
        or bool(damaged_files(identities))
    )


def catch_up(context: Context) -> list[str]:
    """Stitch what has loaded since the last stitch, which is needed to tell whose it is. Returns warnings."""
    if not context.lake.table_names():
        return []
    kinds: list[Kind] = [step.kind for step in make_plan(context.project) if step.kind in ("users", "domain", "stitch")]
    faults = (_attempt(partial(_STEPS[kind], context)) for kind in kinds)
    return [f"the latest records have no person id yet: {fault}" for fault in faults if fault]


def load_waiting(context: Context) -> Iterator[str]:
    """Load the files that wait, since other people's rows would be deleted with them. Yields the obstacles."""
    for name in context.project.feeds:
        streams = fetch_buffered(context, name)
        for day in sorted({consignment.run_day for consignment in Inbox(context.lake.store, name).read()}):
            if (fault := _attempt(partial(load, replace(context, day=day), name))) and streams:
                yield f"events that wait for `{name}` cannot load: {fault}"
        after_load(context, name)


def rebuild(context: Context, suppression: Suppression) -> Iterator[str]:
    """Make every derived table again, since a query may have made anything of their values. Yields the obstacles."""
    project, lake, lineage = context.project, context.lake, Lineage(context.project)
    functions = _STEPS | {"stitch": partial(_stitch_without_them, suppression=suppression)}
    for step in (step for step in make_plan(project) if step.kind in functions):
        made = [name for name in tables_made_by(project, step) if lake.table(name).exists]
        if made and (fault := _attempt(partial(functions[step.kind], context))):
            yield f"the {step.kind} step failed: {fault}"
        for name in sorted(lineage.tagged.keys() & set(made)) if step == Step("domain") else ():
            if scrub(lake_table(context, name), suppression):
                yield f"`{name}` makes their rows again from a feed that it reads. Give that feed its `fk-NAME` tag."
    for hold in lake.holds.waiting():
        if (
            hold.table in lineage.files
            and lake.table(hold.table).exists
            and _may_hold_them(context, lineage, hold.table)
        ):
            yield f"{hold.reason}, so it has lost only the rows that name them. Correct or accept it."


def _stitch_without_them(context: Context, suppression: Suppression) -> None:
    """Stitch, but only once for the same tables: a new stitch would outdate a held table that was just accepted."""
    lake = context.lake
    inputs = [suppression.version, *(lake.table(name).stamp for name in sorted(Lineage(context.project).stitched))]
    mark = f"erased-{xxhash.xxh3_64_hexdigest(repr(inputs).encode())}"
    if lake.store.stat(f"{lake.table(IDENTITIES).state_folder}/{mark}"):
        return
    stitch(context, erasing=True)
    scrub(lake_table(context, CHANGES), suppression)
    # The state has a copy of the run's changes, which name the ids that it retired.
    folder = lake.table(IDENTITIES).state_folder
    lake.store.delete_folder(f"{folder}/{CHANGES}")
    lake.store.write_bytes(f"{folder}/{mark}", b"")


def _may_hold_them(context: Context, lineage: Lineage, table: str) -> bool:
    sources = lineage.upstream(table)
    ledgers = (lake_table(context, name).ledger for name in sources & context.project.feeds.keys())
    return IDENTITIES in sources or any(each.parsed.holds_erased for ledger in ledgers for each in ledger.deliveries)


def _attempt(step: Callable[[], object]) -> str:
    try:
        step()
    except (ConfigError, DataError) as error:
        return str(error)
    return ""
