"""What a run of the embedded engine finds, and the run that looks at every record."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from seamline.config.stitch import Stitch
from seamline.kernels.compiled import Array, in_parallel, release_memory
from seamline.stitch.cluster.constraints import Overrides, find_overrides
from seamline.stitch.cluster.rounds import find_people
from seamline.stitch.layout import RecordLayout
from seamline.stitch.match.block import (
    BlockingKeys,
    BlockingRule,
    Blocks,
    KeepKeys,
    candidates,
    drain,
    keyed_rules,
    over_cap,
    rules_for,
)
from seamline.stitch.match.compare import comparer
from seamline.stitch.match.frequencies import Frequencies
from seamline.stitch.match.model import Model, sampling_step, train
from seamline.stitch.match.score import Links
from seamline.stitch.normalise.inputs import InputRecords
from seamline.stitch.normalise.junk import Junk, remove_junk
from seamline.stitch.people import PersonTraits
from seamline.stitch.records import Records
from seamline.stitch.report.quality import named_contacts, under_merging
from seamline.stitch.snapshot import Resolution


@dataclass(frozen=True)
class RunRequest:
    inputs: InputRecords
    layout: RecordLayout
    settings: Stitch
    country: str
    keep_keys: KeepKeys = lambda *_: None


@dataclass(frozen=True)
class Findings:
    junk: Junk
    resolution: Resolution
    redone: Array | None
    """If only some rows were clustered again: the other people are exactly the last run's."""
    traits: Callable[[], PersonTraits]
    under_merging: Callable[[], dict[str, int]]
    """These two are left to the caller, who has other work to do beside them."""


def run_in_full(request: RunRequest, model: Model | None = None, *, pruning: bool = False) -> Findings:
    """With `pruning`, the model loses its counts of values that no record holds."""
    release_memory()
    records = request.inputs.cleaned.records(request.layout)
    junk = remove_junk(records, request.settings.blocklist, request.country)
    overrides, _ = find_overrides(request.settings, request.inputs.cleaned)
    found = resolve(records, request.settings, overrides, model, request.keep_keys)
    if pruning:
        found = replace(found, model=replace(found.model, frequencies=found.model.frequencies.held_by(records)))
    return Findings(
        junk,
        found,
        None,
        lambda: PersonTraits.of(records, found.labels, request.inputs.updated),
        lambda: under_merging(request.layout, named_contacts(records, found.labels)),
    )


def resolve(
    records: Records, settings: Stitch, overrides: Overrides, model: Model | None, keep_keys: KeepKeys
) -> Resolution:
    """Cluster every record, under the given model or else one that is fitted to them."""
    frequencies = model.frequencies if model else Frequencies.count(records)
    frequencies.apply(records)
    compare = comparer(records, frequencies, settings)
    caps, fitted_to = (dict(model.caps), model.records) if model else ({}, len(records))
    release_memory()
    keys, oversize = BlockingKeys.of(records, keyed_rules(records.layout, fitted_to)), {}
    keep_keys(keys.rules, keys.columns)

    def block(rule: BlockingRule, keys: BlockingKeys) -> Array:
        blocks = Blocks(rule, keys.entries(rule))
        cap = caps.setdefault(str(rule), rule.affordable_cap(blocks.census, len(records)))
        oversize[str(rule)] = over_cap(blocks.census, cap)
        return blocks.pairs(cap)

    proposed = in_parallel(partial(block, keys=keys), rules_for(records.layout, fitted_to))
    del keys
    pairs, support = candidates(drain(proposed))
    if model is None:
        weights = train(compare, pairs[:: sampling_step(len(pairs))], len(pairs), len(records))
        model = Model(frequencies, dict(sorted(caps.items())), weights, len(records))
    links = Links.among(pairs, support, compare, model.weights)
    del pairs, support
    release_memory()
    linked, labels = find_people(links, compare, model.weights, settings, overrides)
    release_memory()
    return Resolution(model, linked, links, labels, dict(sorted(oversize.items())))
