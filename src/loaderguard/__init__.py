"""Finds hangs, spins, stale batches, leaks and exit errors in data loaders.

The modules at this level are public. They run on Python 3.7 with the standard library alone, as do
the folders `core`, `steps`, `datasets`, `targets` and `subject`.
"""

from .adapter import Adapter
from .contract import Contract

__all__ = ["Adapter", "Contract"]
__version__ = "0.2.0"
