"""Errors whose message is for the user. Each ends a run with status 2 and no traceback."""

from __future__ import annotations

import difflib
import os
import traceback
from collections.abc import Iterable


class UsageError(Exception):
    """An argument or a file of the user's cannot be used."""


class TargetError(UsageError):
    """The target cannot be found, loaded or built."""


def own_error(error: BaseException) -> str:
    """One line on an error of the harness, for a result that it has cost."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
    return f"loaderguard itself raised {error!r:.300} at {place}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or nothing."""
    known, word = list(known), word[:100]
    near = difflib.get_close_matches(word, known, n=1) or difflib.get_close_matches(
        word.lower(), known, n=1
    )
    return f" Did you mean {near[0]!r}?" if near else ""
