"""A run that looks at every record, and what it or an incremental one is given and finds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl

from seamline.config.sections import Stitch
from seamline.kernels.compiled import Array, release_memory
from seamline.stitch.cluster.reasons import Clustering
from seamline.stitch.cluster.rounds import find_people
from seamline.stitch.job import StoredCounts
from seamline.stitch.match.block import KeepKeys, propose_pairs
from seamline.stitch.match.compare import comparer
from seamline.stitch.match.frequencies import Frequencies
from seamline.stitch.match.model import Links, Model
from seamline.stitch.match.training import train
from seamline.stitch.normalise.inputs import InputRecords
from seamline.stitch.normalise.junk import Junk, find_case_sensitive, remove_junk, spellings_held, tell_apart
from seamline.stitch.people import PersonTraits
from seamline.stitch.records import RecordLayout
from seamline.stitch.report.quality import find_under_merged
from seamline.stitch.snapshot import Resolution


@dataclass(frozen=True)
class RunRequest:
    inputs: InputRecords
    layout: RecordLayout
    settings: Stitch
    country: str
    keep_keys: KeepKeys = lambda *_: None
    knows_sources: bool = True
    """False for a single file, which may hold the records of several systems."""


@dataclass(frozen=True)
class Findings:
    junk: Junk
    case_sensitive: Array
    resolution: Resolution
    clustering: Clustering
    redone: Array | None
    """The rows that were clustered again, if not all were. The other people are exactly the last run's."""
    traits: Callable[[], PersonTraits]
    under_merging: Callable[[], pl.DataFrame]
    """These two are functions, so that the caller can run them beside its other work."""


def run_in_full(request: RunRequest, model: Model | None = None, counts: StoredCounts = "keep") -> Findings:
    """Stitch every record, under the given model or else one that is fitted to them."""
    inputs, settings = request.inputs, request.settings
    release_memory()
    records = inputs.cleaned.records(request.layout)
    held = spellings_held(records, inputs.keys["source_table"])
    case_sensitive = find_case_sensitive(held, None if request.knows_sources else records)
    del held
    junk = remove_junk(tell_apart(records, case_sensitive), settings.blocklist, request.country)
    frequencies = model.frequencies if model and counts != "replace" else Frequencies.count(records)
    if model and counts == "prune":
        frequencies = frequencies.held_by(records)
    frequencies.apply(records)
    compare = comparer(records, frequencies, settings)
    release_memory()

    fitted_to, caps = (model.records, model.caps) if model else (len(records), {})
    pairs, support, caps, oversize = propose_pairs(records, fitted_to, caps, request.keep_keys)
    weights = model.weights if model else train(compare, pairs, frequencies.sources)
    links = Links.among(pairs, support, compare, weights)
    del pairs, support
    release_memory()
    clustering = find_people(links, compare, weights, settings, inputs.cleaned)
    linked, labels = clustering.components, clustering.labels
    release_memory()
    resolution = Resolution(Model(frequencies, caps, weights, fitted_to), linked, links, labels, oversize)
    traits = partial(PersonTraits.of, records, labels, inputs.updated)
    return Findings(
        junk, case_sensitive, resolution, clustering, None, traits, partial(find_under_merged, records, labels)
    )
