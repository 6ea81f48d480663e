"""Runs Stitch over shards of the records, for a cluster. It only moves data: all judging is the stages' own.

    inputs → matching → partitions

`run` strings these together. A shard holds one range of the records' identities, so rows have the numbers that the
embedded engine gives them, and every tie breaks the same way.
"""
