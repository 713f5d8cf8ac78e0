"""The examples of `paddle.io`."""

from .shared import SAMPLES, with_and_without_workers

SETUP = """\
import collections.abc, random, warnings, numpy, paddle
from paddle import io as data, to_tensor as tensor
random.seed(7), numpy.random.seed(7), paddle.seed(7)"""

DEFINITIONS = """\
def draws(i):
    return numpy.array([random.randrange(100), numpy.random.randint(100)])

def about_the_worker(i):
    worker = data.get_worker_info()
    return numpy.array([worker.id, worker.num_workers, len(worker.dataset)] if worker else [-1])
"""

_BAD_ARGUMENTS = (
    *("num_workers=-1", "timeout=-1", "prefetch_factor=0", "batch_size=0", "batch_size=2.0"),
    *("shuffle=1", "drop_last=1", "return_list=False"),
    *(
        f"batch_sampler=data.BatchSampler([0]), {other}"
        for other in ("batch_size=2", "shuffle=True", "drop_last=True")
    ),
)
_SETTINGS = (
    "batch_size num_workers drop_last timeout prefetch_factor return_list use_buffer_reader "
    "use_shared_memory auto_collate_batch batch_sampler worker_init_fn"
)
_SAMPLERS = (
    "SequenceSampler(range(3))",
    "RandomSampler(range(9))",
    "RandomSampler(range(9), num_samples=4)",
    "RandomSampler(range(9), replacement=True, num_samples=12)",
    "RandomSampler(range(3), generator=iter([2, 0]))",
    "SubsetRandomSampler([5, 7, 9, 11, 13, 15])",
    "WeightedRandomSampler(numpy.array([1, 2, 3, 4]), 9)",
    "WeightedRandomSampler(numpy.array([0, 2, 1, 4]), 3, replacement=False)",
    "BatchSampler(Squares(3))",
    "BatchSampler(Squares(9), shuffle=True, batch_size=4)",
    "BatchSampler(sampler=data.SequenceSampler(range(3)), batch_size=2)",
    *(
        f"BatchSampler(Squares({n}), batch_size=3, drop_last={drops})"
        for n in (6, 7, 8)
        for drops in (False, True)
    ),
    "DistributedBatchSampler(Squares(), 2)",
    *(
        f"DistributedBatchSampler(Squares({n}), 2, 3, {rank}, drop_last={drops})"
        for n, rank in ((1, 2), (6, 0), (7, 2), (14, 1))
        for drops in (False, True)
    ),
)
_BAD_SAMPLERS = (
    *(
        f"RandomSampler([0], {bad})"
        for bad in ("replacement=1", "num_samples=0", "num_samples=.5", "num_samples=2")
    ),
    *(
        f"WeightedRandomSampler({bad})"
        for bad in ("[1], 0", "[1], 1, 1", "[-1], 1", "[0], 1", "[1, 0], 2, False", "'a', 1")
    ),
    "SubsetRandomSampler([])",
    *(f"BatchSampler({bad})" for bad in ("", "Stream()", "Squares(), [0]", "None, [0], True")),
    *(f"DistributedBatchSampler([0], {bad})" for bad in ("0", "1, 0", "1, 2, -1", "1, 1, 0, 1")),
)

EXPRESSIONS = (
    "list(DataLoader(Squares(3)))",
    *(f"attributes(DataLoader(Squares(), num_workers={n}), {_SETTINGS!r})" for n in (0, 1)),
    *(f"DataLoader(Squares(), {arguments})" for arguments in _BAD_ARGUMENTS),
    *(f"DataLoader(Stream(), {bad})" for bad in ("shuffle=True", "batch_sampler=[]")),
    *(f"sized(data.{sampler})" for sampler in _SAMPLERS),
    *(f"list(data.{sampler})" for sampler in _BAD_SAMPLERS),
    "epochs(data.DistributedBatchSampler(Squares(9), 2, 2, 0, shuffle=True))",
    "at_epoch(data.DistributedBatchSampler(Squares(9), 2, 2, 0, shuffle=True), 3)",
    # The loader's thread prints what collation raises, so these call that directly.
    *(f"data.dataloader.collate.default_collate_fn([{s} for i in (1, 2)])" for s in SAMPLES),
    *(f"data.dataloader.collate.default_convert_fn([{s} for i in [1]])" for s in SAMPLES),
    "len(DataLoader(Stream()))",
    *with_and_without_workers(
        "epochs(DataLoader(Squares(9), batch_size=4, shuffle=True, WORKERS)), draws(0)",
        "epochs(DataLoader(Squares(2, draws), WORKERS))",
        "epochs(DataLoader(Squares(3, about_the_worker), WORKERS), 1)",
        "sized(DataLoader(Squares(3, numpy.array), batch_size=None, WORKERS))",
        "list(DataLoader(Squares(2, lambda i: {'b': [i, (0.5, 'x')], 'a': tensor([i])}), WORKERS))",
        "list(DataLoader(Squares(), batch_size=3, collate_fn=numpy.array, WORKERS))",
        "epochs(DataLoader(Stream(3), batch_size=None, WORKERS), 1)",
        "epochs(DataLoader(Stream(), batch_size=2, drop_last=True, WORKERS), 1)",
        "epochs(DataLoader(Squares(3), use_buffer_reader=False, use_shared_memory=False, WORKERS))",
    ),
    "epochs(DataLoader(Squares(2, draws), num_workers=2, worker_init_fn=numpy.random.seed), 1)",
    "list(DataLoader(Squares(1))())",
)
