"""Stitch over shards of the records, for a cluster. It joins, fetches and connects; all judging is the kernels'.

    enrol → junk → counts → blocks → scoring → components → settling

`run` strings these together, `exchange` is how shards talk, and `spark` runs them. A shard holds one range of the
records' identities, so rows have the numbers that the embedded engine gives them, and every tie breaks the same way.
"""
