"""The stages from junk-free records to people, all at once."""

from dataclasses import dataclass

from seamline.config.stitch import Stitch
from seamline.stitch.block import Blocks, Rule, candidates, drain, over_cap, rules_for
from seamline.stitch.cluster import cluster
from seamline.stitch.compare import Comparer
from seamline.stitch.compiled import Array, in_parallel, release_memory
from seamline.stitch.constraints import Constraints, Overrides
from seamline.stitch.frequencies import Frequencies
from seamline.stitch.giants import without_giants
from seamline.stitch.graph import components
from seamline.stitch.links import Links
from seamline.stitch.model import Model
from seamline.stitch.nicknames import nickname_table
from seamline.stitch.records import Records
from seamline.stitch.score import to_bits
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


def resolve(records: Records, settings: Stitch, overrides: Overrides, model: Model | None = None) -> Resolution:
    """Cluster every record, under the given model or else one that is fitted to them."""
    frequencies = model.frequencies if model else Frequencies.count(records)
    compare = prepare(records, frequencies, settings)
    caps, oversize = dict(model.caps if model else {}), {}

    def block(rule: Rule) -> Array:
        blocks = Blocks(rule, rule.entries(records))
        cap = caps.setdefault(str(rule), rule.affordable_cap(blocks.census, len(records)))
        oversize[str(rule)] = over_cap(blocks.census, cap)
        return blocks.pairs(cap)

    release_memory()
    rules = rules_for(records.layout, model.records if model else len(records))
    pairs, support = candidates(drain(in_parallel(block, rules)))
    if model is None:
        weights = train(compare, pairs[:: sampling_step(len(pairs))], len(pairs), len(records))
        model = Model(frequencies, dict(sorted(caps.items())), weights, len(records))
    links = Links.among(pairs, support, compare, model.weights)
    del pairs, support
    release_memory()
    constraints = Constraints(records, overrides, settings.strongest_key == "separation")
    linked = components(len(records), constraints.with_forced(links.pairs))
    followed = without_giants(links, constraints, linked).strongest_first()
    labels = cluster(followed, compare, model.weights, constraints, to_bits(settings.threshold))
    release_memory()
    return Resolution(model, linked, links, labels, dict(sorted(oversize.items())))


def prepare(records: Records, frequencies: Frequencies, settings: Stitch) -> Comparer:
    """Ready the records for comparing. This changes them, so it is done once."""
    frequencies.apply(records)
    return comparer(records, frequencies, settings)


def comparer(records: Records, frequencies: Frequencies, settings: Stitch) -> Comparer:
    return Comparer(records, nickname_table(settings.nicknames, settings.not_nicknames), frequencies.established)
