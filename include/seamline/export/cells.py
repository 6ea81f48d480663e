# ruff: noqa
from seamline.destinations.cells import *  # FORWARD
