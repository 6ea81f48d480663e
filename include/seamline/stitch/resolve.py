"""The stages from junk-free records to people, all at once."""

from dataclasses import dataclass
from functools import partial

from seamline.config.stitch import Stitch
from seamline.kernels.compiled import Array, in_parallel, release_memory
from seamline.stitch.block import Blocks, Rule, candidates, drain, keyed_rules, over_cap, rules_for
from seamline.stitch.cluster import cluster
from seamline.stitch.compare import Comparer
from seamline.stitch.constraints import Constraints, Overrides
from seamline.stitch.frequencies import Frequencies
from seamline.stitch.giants import without_giants
from seamline.stitch.graph import components
from seamline.stitch.keys import KeepKeys, Keys
from seamline.stitch.links import Links
from seamline.stitch.model import Model
from seamline.stitch.nicknames import nickname_table
from seamline.stitch.records import Records
from seamline.stitch.score import Weights, to_bits
from seamline.stitch.train import sampling_step, train


@dataclass(frozen=True)
class Resolution:
    model: Model
    components: Array
    """Labels for the sets of rows that are joined by links or keys. Each set is clustered on its own."""
    links: Links
    labels: Array
    """For each row, the first row of its person."""
    oversize_blocks: dict[str, int]
    """By rule, how many blocks were over its cap, and so were chained or skipped."""


def resolve(
    records: Records, settings: Stitch, overrides: Overrides, model: Model | None, keep_keys: KeepKeys
) -> Resolution:
    """Cluster every record, under the given model or else one that is fitted to them."""
    frequencies = model.frequencies if model else Frequencies.count(records)
    compare = prepare(records, frequencies, settings)
    caps, fitted_to = (dict(model.caps), model.records) if model else ({}, len(records))
    release_memory()
    keys, oversize = Keys.of(records, keyed_rules(records.layout, fitted_to)), {}
    keep_keys(keys.rules, keys.columns)

    def block(rule: Rule, keys: Keys) -> Array:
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


def find_people(
    links: Links, compare: Comparer, weights: Weights, settings: Stitch, overrides: Overrides
) -> tuple[Array, Array]:
    """The labels of the records' components, and of their people."""
    constraints = Constraints(compare.records, overrides, settings.strongest_key == "separation")
    linked = components(len(compare.records), constraints.with_forced(links.pairs))
    followed = without_giants(links, constraints, linked).strongest_first()
    return linked, cluster(followed, compare, weights, constraints, to_bits(settings.threshold))


def prepare(records: Records, frequencies: Frequencies, settings: Stitch) -> Comparer:
    """Ready the records for comparing. This changes them, so it is done once."""
    frequencies.apply(records)
    return comparer(records, frequencies, settings)


def comparer(records: Records, frequencies: Frequencies, settings: Stitch) -> Comparer:
    return Comparer(records, nickname_table(settings.nicknames, settings.not_nicknames), frequencies.established)
