"""Finds which records are one person.

    normalise → match → cluster → ids

These stages do no I/O, and `fields` describes what they compare. `step` runs them on a lake, in one process
(`embedded`, which is incremental on a quiet day) or on a cluster (`sharded`). `report` looks into the result.
"""
