"""The examples of `torch.utils.data`."""

from .shared import SAMPLES, with_and_without_workers

SETUP = """\
import collections.abc, pickle, random, warnings, numpy, torch
from torch import tensor
from torch.utils import data
random.seed(7), numpy.random.seed(7), torch.manual_seed(7)"""

DEFINITIONS = """\
def seeded(seed=3):
    return torch.Generator().manual_seed(seed)

def draws(i):
    return [random.randrange(100), numpy.random.randint(100), int(torch.randint(100, ()))]

def about_the_worker(i):
    worker = data.get_worker_info()
    return worker and [worker.id, worker.num_workers, worker.seed % 997, len(worker.dataset)]

class Batched(Squares):
    def __getitems__(self, indices):
        return [-i for i in indices]

def with_threads(count, action):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        return action()
    finally:
        torch.set_num_threads(before)

def count_of_warnings(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action()
    return sum(warning.category is UserWarning for warning in caught)

def pipe():
    return data.datapipes.iter.IterableWrapper(range(8)).shuffle().sharding_filter()
"""

_BAD_ARGUMENTS = (
    *("num_workers=-1", "timeout=-1", "timeout=1", "prefetch_factor=2", "persistent_workers=True"),
    "num_workers=1, prefetch_factor=-1",
    *("batch_size=0", "batch_size=True", "batch_size=2.0", "drop_last=1"),
    *("batch_size=None, drop_last=True", "shuffle=True, sampler=[0]"),
    *(
        f"batch_sampler=[[0]], {other}"
        for other in ("batch_size=2", "shuffle=True", "sampler=[0]", "drop_last=True")
    ),
    *("multiprocessing_context='fork'", "num_workers=1, multiprocessing_context='none'"),
    "num_workers=1, multiprocessing_context=1",
)
_SETTINGS = (
    "batch_size num_workers drop_last timeout pin_memory prefetch_factor persistent_workers "
    "in_order sampler batch_sampler generator worker_init_fn multiprocessing_context"
)
_FIXED = ("batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers")
_SAMPLERS = (
    "SequentialSampler(range(3))",
    "RandomSampler(range(9))",
    "RandomSampler(range(9), generator=seeded())",
    "RandomSampler(range(4), num_samples=10)",
    "RandomSampler(range(9), replacement=True)",
    "RandomSampler(range(9), replacement=True, num_samples=35, generator=seeded())",
    "RandomSampler(range(3), num_samples=1)",
    "SubsetRandomSampler([5, 7, 9, 11, 13, 15])",
    "SubsetRandomSampler([5, 7, 9, 11, 13, 15], seeded())",
    "WeightedRandomSampler([1, 2, 3, 4], 9)",
    "WeightedRandomSampler([1, 2, 3, 4], 9, generator=seeded())",
    "WeightedRandomSampler([0, 2, 0, 0], 1, replacement=False)",
    *(f"BatchSampler(range({n}), 3, {drops})" for n in (6, 7, 8) for drops in (False, True)),
    "DistributedSampler(range(9), 2, 0)",
    "DistributedSampler(range(9), 2, 1, seed=5)",
    *(
        f"DistributedSampler(range({n}), 3, 2, shuffle=False, drop_last={drops})"
        for n in (1, 2, 6, 7)
        for drops in (False, True)
    ),
)
_BAD_SAMPLERS = (
    *(f"RandomSampler([0], {bad})" for bad in ("replacement=1", "num_samples=0", "num_samples=.5")),
    *(f"WeightedRandomSampler({bad})" for bad in ("[1], 0", "[1], True", "[1], 1, 1", "[[1]], 1")),
    *(f"DistributedSampler([0]{bad})" for bad in ("", ", 2", ", 2, 2", ", 2, -1")),
)

EXPRESSIONS = (
    "list(DataLoader(Squares(3)))",
    *(f"attributes(DataLoader([0], num_workers={n}), {_SETTINGS!r})" for n in (0, 1)),
    f"attributes(DataLoader([0], batch_sampler=[[0]]), {_SETTINGS!r})",
    *(f"list(DataLoader([0], {arguments}))" for arguments in _BAD_ARGUMENTS),
    *(f"DataLoader(Stream(), {bad})" for bad in ("shuffle=True", "sampler=[]", "batch_sampler=[]")),
    *(f"setattr(DataLoader([0]), {name!r}, None)" for name in (*_FIXED, "num_workers")),
    *(f"sized(data.{sampler})" for sampler in _SAMPLERS),
    *(f"data.{sampler}" for sampler in _BAD_SAMPLERS),
    "iter(data.Sampler())",
    "at_epoch(data.DistributedSampler(range(9), 2, 0, seed=5), 3)",
    *(f"list(DataLoader([{sample} for i in (1, 2)], 2))" for sample in SAMPLES),
    *(f"list(DataLoader([{sample} for i in [1]], None))" for sample in SAMPLES),
    "list(DataLoader([tensor([1]).to_sparse()]))",
    "list(DataLoader([torch.nested.nested_tensor([tensor([1])])]))",
    "[list(DataLoader(samples, 2)) and samples for samples in ([{0: 1}] * 2, [[1]] * 2)]",
    "[list(DataLoader(kept, None)) and kept for kept in ([{0: numpy.int8(1)}], [[numpy.int8(1)]])]",
    *(
        f"len(DataLoader(SizedStream(), {arguments}))"
        for arguments in ("2", "2, drop_last=True", "None")
    ),
    "len(DataLoader(Stream()))",
    "len(iter(DataLoader(Squares(), 2)))",
    "pickle.dumps(iter(DataLoader([0])))",
    *with_and_without_workers(
        "epochs(DataLoader(Squares(9), 4, shuffle=True, WORKERS)), draws(0)",
        "epochs(DataLoader(Squares(9), 4, True, generator=seeded(), WORKERS)), draws(0)",
        "epochs(DataLoader(Squares(2, draws), None, generator=seeded(), WORKERS))",
        "plain(list(DataLoader(Squares(3, about_the_worker), None, WORKERS)))",
        "sized(DataLoader(Squares(), None, sampler=[3, 1], collate_fn=str, WORKERS))",
        "sized(DataLoader(Batched(), 2, WORKERS))",
        "[batch.is_shared() for batch in DataLoader([tensor([1])], WORKERS)]",
        "plain(list(DataLoader(Stream(3), None, WORKERS)))",
        "plain(list(DataLoader(Stream(), 2, drop_last=True, WORKERS)))",
        "warned(lambda: sized(DataLoader(SizedStream(4), WORKERS)))",
        "epochs(DataLoader(pipe(), 4, WORKERS))",
        "epochs(DataLoader(pipe(), 4, shuffle=False, WORKERS), 1)",
        "past_errors(DataLoader(Squares(3, lambda i: 1 // (i - 1)), WORKERS))",
        "list(DataLoader(Squares(1, lambda i: {}['a']), WORKERS))",
        "list(DataLoader(Squares(1, lambda i: fail(TwoArguments('bad', i))), WORKERS))",
    ),
    *(
        f"epochs(DataLoader({dataset}, num_workers=2, persistent_workers=True))"
        for dataset in ("Squares(2, draws), None", "Stream(1), 2", "pipe(), 4")
    ),
    "epochs(DataLoader(Squares(2, draws), None, num_workers=2, worker_init_fn=random.seed), 1)",
    "list(DataLoader([0], num_workers=1, worker_init_fn=lambda n: fail(OSError(n))))",
    "sorted(map(int, DataLoader(range(9), num_workers=2, in_order=False)))",
    "list(DataLoader([0], num_workers=1, multiprocessing_context='fork', timeout=60))",
    "with_threads(2, lambda: list(DataLoader(Squares(1, lambda i: torch.get_num_threads()),"
    " num_workers=1)))",
    # No machine has too few cores for the first, or enough for the second.
    *(f"count_of_warnings(lambda: DataLoader([0], num_workers={n}))" for n in (1, 100_000)),
    *(
        f"plain(list(DataLoader(Stream(1), None, num_workers=3, prefetch_factor={factor})))"
        for factor in (1, 2)
    ),
    "list(DataLoader(Squares(1, lambda i: setattr(data.get_worker_info(), 'id', 1)), None,"
    " num_workers=1))",
)
