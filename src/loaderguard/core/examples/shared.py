"""What the examples of all frameworks have in common. `data` is the framework's module."""

from __future__ import annotations

DEFINITIONS = """\
class Squares(data.Dataset):
    def __init__(self, length=5, make=lambda i: i * i):
        self.length, self.make = length, make
    def __len__(self):
        return self.length
    def __getitem__(self, i):
        return self.make(i)

class Stream(data.IterableDataset):
    def __init__(self, length=5):
        self.length = length
    def __iter__(self):
        worker = data.get_worker_info()
        return (numpy.array(i) for i in range(self.length + 2 * getattr(worker, "id", 0)))

class SizedStream(Stream):
    def __len__(self):
        return 3

class Point(collections.namedtuple("Point", "x y")):
    pass

class Row(list):
    pass

class FixedMapping(collections.abc.Mapping):
    def __init__(self, items):
        self.data = dict(items)
    __getitem__ = lambda self, key: self.data[key]
    __iter__ = lambda self: iter(self.data)
    __len__ = lambda self: len(self.data)

class FixedSequence(collections.abc.Sequence):
    def __init__(self, items):
        self.data = list(items)
    __getitem__ = lambda self, at: self.data[at]
    __len__ = lambda self: len(self.data)

class KeywordMapping(FixedMapping):
    def __init__(self, **items):
        self.data = items

class TwoArguments(Exception):
    def __init__(self, what, index):
        super().__init__(f"{what} {index}")

def fail(error):
    raise error

def plain(value):
    if isinstance(value, (list, tuple)):
        return [plain(part) for part in value]
    return value.tolist() if hasattr(value, "tolist") else value

def epochs(iterable, count=2):
    return [[plain(part) for part in iterable] for _ in range(count)]

def sized(iterable):
    return len(iterable), plain(list(iterable))

def at_epoch(sampler, epoch):
    sampler.set_epoch(epoch)
    return epochs(sampler)

def past_errors(loader, calls=5):
    iterator, got = iter(loader), []
    for _ in range(calls):
        try:
            got.append(plain(next(iterator)))
        except Exception as error:
            got.append(type(error).__name__)
    return got

def warned(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action()
    texts = [str(warning.message)[:25] for warning in caught if warning.category is UserWarning]
    return [text for text in texts if "will create" not in text]  # That depends on the cores.

def attributes(thing, names):
    return [getattr(thing, name) for name in names.split()]
"""

SAMPLES = (
    *("i", "i + 0.5", "i > 0", "str(i)", "bytes(i)", "None", "1j * i", "object()"),
    *("numpy.float32(i)", "numpy.bool_(i)", "numpy.str_(i)", "numpy.array([i, 7], 'uint8')"),
    *("numpy.array(['a'])", "numpy.array([None])", "numpy.arange(i)", "tensor([i, 7])"),
    *("[i, numpy.int8(i)]", "(i, numpy.int8(i))", "[0] * i", "range(i, i + 2)"),
    *("Point(i, numpy.int8(i))", "Row([i, numpy.int8(i)])", "FixedSequence([numpy.int8(i)])"),
    *("{'b': numpy.int8(i), 'a': 'x'}", "{i: 0}", "collections.OrderedDict(b=numpy.int8(i), a=1)"),
    *("FixedMapping({'a': numpy.int8(i)})", "KeywordMapping(a=numpy.int8(i))"),
)
"""Each is a sample, as an expression in `i`."""


def with_and_without_workers(*expressions: str) -> list[str]:
    """Each expression has WORKERS where the loader's last argument goes."""
    return [text.replace("WORKERS", f"num_workers={n}") for text in expressions for n in (0, 2)]
