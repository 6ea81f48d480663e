"""Spark SQL over the lake. `check` and `lineage` import no data library and start no engine."""
