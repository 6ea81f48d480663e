# ruff: noqa
# FORWARD: the whole module.
from seamline.config.column_families import customer_360_inputs as sources
from seamline.config.tagged_tables import channels, namespaces, tables_with, tagged_columns
from seamline.config.tags import CHANNELS, consent_tags

__all__ = ["CHANNELS", "channels", "consent_tags", "namespaces", "sources", "tables_with", "tagged_columns"]
