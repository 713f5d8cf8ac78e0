"""Definitions that a script gets if it names them."""

import ast
import inspect
from collections.abc import Iterator
from types import ModuleType

from ...core import aspects, descriptions, values
from ...datasets.spec import FAILURE_MESSAGE
from ...subject import faults
from . import linux
from .names import Fragment, by_name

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

def hold(number, seconds):
    armed[number], until = 2, time.monotonic() + seconds
    while armed[number] and time.monotonic() < until:
        time.sleep(0.01)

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

def log(*entry):
    with open(os.environ["LOG"], "a") as file:
        file.write(json.dumps(entry) + "\\n")

def read_log():
    return [json.loads(line) for line in open(os.environ["LOG"])]

def place_of_read():
    if str(os.getpid()) != os.environ["CONSUMER"]:
        return "a forked process" if __name__ == "__main__" else "a spawned process"
    return "the consumer" if threading.current_thread() is threading.main_thread() else "a thread"

def calls_logged(hook, name):
    @functools.wraps(hook)
    def call(*arguments):
        place = "a worker process" if "process" in place_of_read() else "the program"
        log("call", name, place, os.getpid())
        return hook(*arguments)
    return call

@contextlib.contextmanager
def errors_logged():
    try:
        yield
    except Exception as error:
        log("error", "".join(traceback.format_exception_only(type(error), error)))
"""

VARIABLES = {
    "note": ["note = tempfile.NamedTemporaryFile()  # Any process can leave a note here."],
    "armed": ["armed = mmap.mmap(-1, mmap.PAGESIZE)  # Forked workers share it."],
    "shards": ["shards = tempfile.TemporaryDirectory()"],
    "kept": ["kept = []"],
    "alive": ["alive = weakref.WeakSet()"],
    "dataset": ["dataset = Numbers()"],
}
"""Variables for the start of the main part, so that a spawned worker does not make its own."""


def _copied_from(module: ModuleType) -> Iterator[tuple[str, Fragment]]:
    """The module's functions and classes, without the annotations, which would need imports."""
    lines = inspect.getsource(module).splitlines()
    for node in ast.parse("\n".join(lines)).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            for inner in ast.walk(node):
                if isinstance(inner, ast.FunctionDef):
                    for argument in inner.args.args:
                        argument.annotation = None
                    signature = f"def {inner.name}({ast.unparse(inner.args)}):"
                    lines[inner.lineno - 1] = " " * inner.col_offset + signature
            yield node.name, lines[node.lineno - 1 : node.end_lineno]


HELPERS = {
    "FAILURE_MESSAGE": [f"FAILURE_MESSAGE = {FAILURE_MESSAGE!r}"],
    **dict(
        pair for module in (values, descriptions, aspects, faults) for pair in _copied_from(module)
    ),
    **by_name(f"{linux.HELPERS}\n{_DEFINITIONS}\n{linux.LATE_SENDING}"),
}
