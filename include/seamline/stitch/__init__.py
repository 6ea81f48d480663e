"""Finds which records are one person.

    normalise → junk → block → compare → score → cluster → ids

`resolve` strings the stages together, and they do no I/O. `step` runs them on a lake, through `embedded` or `sharded`.
"""
