# ruff: noqa
from seamline.destinations.files.partitions import _LONGEST_VALUE, _MOST_PARTITIONS  # FORWARD
