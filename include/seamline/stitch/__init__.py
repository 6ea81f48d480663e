"""Finds which records are one person.

    normalise → junk → block → compare → score → cluster → ids

`resolve` strings the stages together, and `step` reads and writes the lake around it. The stages do no I/O.
"""
