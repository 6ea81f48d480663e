"""Breaks up giant components. Among enough records, weak links chain strangers into one, which no task could hold."""

import numpy as np

from seamline.kernels.compiled import Array
from seamline.stitch.constraints import Constraints
from seamline.stitch.graph import components
from seamline.stitch.levels import STEPS_PER_BIT
from seamline.stitch.links import Links
from seamline.stitch.pairs import unpack

LARGEST_COMPONENT = 250_000
FLOORS = (0, 4 * STEPS_PER_BIT)
"""A larger component keeps only links of the first strength, and any piece that is still too large, of the second."""


def without_giants(links: Links, constraints: Constraints, linked: Array) -> Links:
    """The links that clustering follows. `linked` labels their components."""
    for floor in FLOORS:
        sizes = np.bincount(linked)
        if sizes.max(initial=0) <= LARGEST_COMPONENT:
            break
        is_in_giant = sizes[linked[unpack(links.pairs)[0]]] > LARGEST_COMPONENT
        links = links.take(~is_in_giant | (links.strength >= floor))
        linked = components(len(linked), constraints.with_forced(links.pairs))
    return links
