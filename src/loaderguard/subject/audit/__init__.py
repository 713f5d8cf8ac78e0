"""The driver of `audit FILE:NAME`: a small training loop around the user's loader."""

from __future__ import annotations

import importlib
from typing import Any


def running_agent() -> Any:
    """The agent that runs in this process, which `sitecustomize` has loaded under another name."""
    return importlib.import_module("_loaderguard.agent.for_the_driver")
