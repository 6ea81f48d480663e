"""Spark SQL over the lake. `check` and the lineage modules import no data library and start no engine."""
