"""Definitions that a script gets if it names them."""

import inspect
import re

from ...core.values import changed_among, leaves_of
from . import linux
from .names import by_name

_DEFINITIONS = """\
def walk(value):
    yield value
    parts = value if isinstance(value, (dict, list, tuple)) else getattr(value, "__dict__", {})
    for part in parts.values() if isinstance(parts, dict) else parts:
        yield from walk(part)

async def take(iterator, batches=None):
    with contextlib.suppress(StopAsyncIteration):
        for _ in itertools.islice(itertools.count(), batches):
            yield await iterator.__anext__()

class DatasetError(Exception):
    def __init__(self, what, index):
        super().__init__(f"{what}: {index}")

class Unpicklable(str):
    def __reduce_ex__(self, protocol):
        raise TypeError("this cannot be pickled")

class Record(dict):
    def __init__(self, source=None, **fields):
        super().__init__(**fields)

class Carrier(str):  # Collation lets a string through, and so its attributes too.
    def holding(self, **arrays):
        vars(self).update(arrays)
        return self
"""

VARIABLES = {
    "note": ["note = tempfile.NamedTemporaryFile()  # Any process can leave a note here."],
    "armed": ["armed = tempfile.NamedTemporaryFile()"],
    "shards": ["shards = tempfile.TemporaryDirectory()"],
    "kept": ["kept = []"],
    "alive": ["alive = weakref.WeakSet()"],
    "dataset": ["dataset = Numbers()"],
}
"""Variables for the start of the main part, so that a spawned worker does not make its own."""
_ANNOTATED = f"{inspect.getsource(leaves_of)}\n{inspect.getsource(changed_among)}"
_OF_VALUES = re.sub(r"(:| ->) (Any|bool)", "", _ANNOTATED)
HELPERS = by_name(f"{linux.HELPERS}\n{_DEFINITIONS}\n{_OF_VALUES}\n{linux.LATE_SENDING}")
