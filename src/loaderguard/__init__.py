"""Finds hangs, spins, stale batches, leaks and exit errors in data loaders.

This module, like everything that a subject imports, runs on Python 3.7.
"""

from .adapter import Adapter
from .contract import Contract

__all__ = ["Adapter", "Contract"]
__version__ = "0.1.0"
