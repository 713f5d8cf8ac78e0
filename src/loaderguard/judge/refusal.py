"""Tells a loader that says no to a number of workers from one whose workers cannot start."""

import re

from ..core.stacks import Owner
from ..protocol.events import Raised, Read
from .history import History

_TYPES = ("ValueError", "AssertionError", "NotImplementedError")
_WORKERS = re.compile(r"[a-z]_workers\b|\bworkers\b|\b(an?|one|1) worker\b", re.IGNORECASE)
_SIZE_OF_A_POOL = re.compile(r"(\b|_)(threads|processes|jobs)\b.*\b(must|should)", re.IGNORECASE)
_BY_DESIGN = re.compile(r"support|implement|allow|must|should|only|require|expect|\btakes? no\b")
_FROM_ANOTHER_ERROR = re.compile(r"During handling of the above|was the direct cause of the")


def refusal_in(history: History) -> str | None:
    """The message of the error, if that is a check of the argument."""
    error = history.first(Raised)
    if error is None or error.type not in _TYPES:
        return None
    if history.has(Read) or "Traceback (most" in error.message:
        return None  # The error came from a worker that had started.
    frames = history.stack_of(error).frames
    sources = [frame.source for frame in frames if frame.owner is not Owner.HARNESS]
    if not history.scenario.options.num_workers:
        # The loader may leave the check to a pool, as `multiprocessing.Pool(0)` makes it.
        names_workers = _WORKERS.search(" ".join([error.message, *sources]))
        return error.message if names_workers or _SIZE_OF_A_POOL.search(error.message) else None
    # This would excuse half of the catalogue, so the loader has to say it in so many words.
    is_by_design = error.type != "ValueError" or _BY_DESIGN.search(error.message)
    asserted = [source for source in sources[:1] if source.startswith("assert ")]
    says_so = _WORKERS.search(" ".join([error.message, *asserted]))
    is_check = is_by_design and says_so and not _FROM_ANOTHER_ERROR.search(error.full_text)
    return error.message if is_check else None
