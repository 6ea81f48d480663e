"""Everything that Seamline stores. Steps share the lake and nothing else."""

from seamline.lake.lake import Lake
from seamline.lake.parts import Part, PartWriter
from seamline.lake.table import Change, Table

__all__ = ["Change", "Lake", "Part", "PartWriter", "Table"]
