"""What a run of the embedded engine finds, and the run that looks at every record."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from seamline.config.stitch import Stitch
from seamline.kernels.compiled import Array, release_memory
from seamline.stitch.junk import Junk, remove_junk
from seamline.stitch.keys import KeepKeys
from seamline.stitch.layout import Layout
from seamline.stitch.model import Model
from seamline.stitch.overrides import find_overrides
from seamline.stitch.report.quality import named_contacts, under_merging
from seamline.stitch.resolve import Resolution, resolve
from seamline.stitch.roster import Roster
from seamline.stitch.traits import Traits


@dataclass(frozen=True)
class Task:
    roster: Roster
    layout: Layout
    settings: Stitch
    country: str
    keep_keys: KeepKeys = lambda *_: None


@dataclass(frozen=True)
class Run:
    junk: Junk
    resolution: Resolution
    redone: Array | None
    """If only some rows were clustered again: the other people are exactly the last run's."""
    traits: Callable[[], Traits]
    under_merging: Callable[[], dict[str, int]]
    """These two are left to the caller, who has other work to do beside them."""


def run_in_full(task: Task, model: Model | None = None, *, pruning: bool = False) -> Run:
    """With `pruning`, the model loses its counts of values that no record holds."""
    release_memory()
    records = task.roster.cleaned.records(task.layout)
    junk = remove_junk(records, task.settings.blocklist, task.country)
    overrides, _ = find_overrides(task.settings, task.roster.cleaned)
    found = resolve(records, task.settings, overrides, model, task.keep_keys)
    if pruning:
        found = replace(found, model=replace(found.model, frequencies=found.model.frequencies.held_by(records)))
    return Run(
        junk,
        found,
        None,
        lambda: Traits.of(records, found.labels, task.roster.updated),
        lambda: under_merging(task.layout, named_contacts(records, found.labels)),
    )
