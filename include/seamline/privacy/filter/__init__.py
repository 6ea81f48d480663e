"""The erasure filter: tells which rows are an erased person's. It reads nothing from the lake.

Loads use it to keep those rows out, and an erasure to take them out.
"""

from seamline.privacy.filter.rejects import filter_rejects
from seamline.privacy.filter.roles import Roles, roles_of
from seamline.privacy.filter.rows import ErasureFilter, Filtered

__all__ = ["ErasureFilter", "Filtered", "Roles", "filter_rejects", "roles_of"]
