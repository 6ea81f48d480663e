"""The groups of features.py. Each has a module, and in it a function of the same name."""

import sys

from harness import ROOT

sys.path.append(str(ROOT))  # For the local servers of tests/support.
