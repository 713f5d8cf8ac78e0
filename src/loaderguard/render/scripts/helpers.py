"""Definitions that a script gets if it names them."""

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

class AfterExitHooks:  # The interpreter drops a hook's arguments after the last hook.
    def __init__(self, text):
        self.text = text
    def __del__(self):
        sys.setswitchinterval(1), os.sched_setaffinity(0, CORE)
        self.text.exiting.set(), self.text.pickled.wait(0.5)

class LateText(str):  # A feeder thread is still pickling this as its worker exits.
    def __init__(self, text):
        self.exiting, self.pickled = threading.Event(), threading.Event()
        atexit.register(id, AfterExitHooks(self))
    def __reduce_ex__(self, protocol):
        if threading.current_thread().daemon and self.exiting.wait(10):
            os.sched_setaffinity(0, CORE)
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
            sum(range(300_000))  # From now on the main thread runs first.
        self.pickled.set()
        return str, (str(self),)

CORE = {min(os.sched_getaffinity(0))}
"""
"""The last three are `subject/late_sending.py` in short."""

VARIABLES = {
    "note": ["note = tempfile.NamedTemporaryFile()  # Any process can leave a note here."],
    "armed": ["armed = tempfile.NamedTemporaryFile()"],
    "shards": ["shards = tempfile.TemporaryDirectory()"],
    "kept": ["kept = []"],
    "alive": ["alive = weakref.WeakSet()"],
    "dataset": ["dataset = Numbers()"],
}
"""These go at the start of the main part, so that a spawned worker does not make its own."""
HELPERS = by_name(f"{linux.HELPERS}\n{_DEFINITIONS}")
