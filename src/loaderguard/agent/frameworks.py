"""Each framework's own names. Nothing else in the agent knows one framework from another."""

from __future__ import annotations

import os
import sys
from typing import Any, NamedTuple
from zlib import crc32

ROOTS = ("torch", "torchdata", "paddle", "loaderguard")
LIBRARIES = (*ROOTS, "accelerate", "lightning", "pytorch_lightning", "transformers", "datasets")
"""A report gives their versions, and their frames are never the user's."""


class Loader(NamedTuple):
    module: str
    name: str
    starts: str = "__iter__"
    """The method that begins an epoch."""
    fetchers: str | None = None
    """The module of the classes that read its batches."""


class Fetcher(NamedTuple):
    module: str
    name: str
    begins: str
    """The method that is called in the reader at the start of each epoch."""
    collate: str
    is_batched: str
    is_stream: bool


_TORCH, _PADDLE = "torch.utils.data._utils.fetch", "paddle.io.dataloader.fetcher"
_OLD_PADDLE, _REFERENCE = "paddle.fluid.dataloader.fetcher", "loaderguard.loader.sources"
LOADERS = (
    Loader("torch.utils.data.dataloader", "DataLoader", fetchers=_TORCH),
    Loader(
        "torchdata.stateful_dataloader.stateful_dataloader",
        "StatefulDataLoader",
        "_get_iterator",
        _TORCH,
    ),
    Loader("torchdata.nodes.loader", "Loader"),
    Loader("paddle.io.reader", "DataLoader", fetchers=_PADDLE),
    Loader("paddle.fluid.reader", "DataLoader", fetchers=_OLD_PADDLE),
    Loader("loaderguard.loader.dataloader", "DataLoader", fetchers=_REFERENCE),
)
FETCHERS = (
    *(
        Fetcher(module, name, "__init__", "collate_fn", is_batched, is_stream)
        for module, is_batched in (
            (_TORCH, "auto_collation"),
            (_PADDLE, "auto_collate_batch"),
            (_OLD_PADDLE, "auto_collate_batch"),
        )
        for name, is_stream in (("_MapDatasetFetcher", False), ("_IterableDatasetFetcher", True))
    ),
    Fetcher(_REFERENCE, "MapSource", "begin", "collate", "batched", False),
    Fetcher(_REFERENCE, "StreamSource", "begin", "collate", "batched", True),
)
RESTARTS = "_reset"
"""An iterator's method that begins another epoch."""
ENDS_OF_A_STREAM = ("StopIteration", "EndOfStream")

# These are pairs of a module and a name in it.
ITERATORS = (("torch.utils.data.dataloader", "_BaseDataLoaderIter"),)
OPTIMIZERS = (("torch.optim.optimizer", "Optimizer"), ("paddle.optimizer.optimizer", "Optimizer"))
COMPILER = "torch._dynamo.repro.after_dynamo"
"""PyTorch imports this module when it is first asked to compile something."""
STEP_HOOK = "register_optimizer_step_post_hook"
BACKWARDS = (("torch.autograd", "backward"), ("paddle", "Tensor.backward"))
SAVES = (("torch.serialization", "save"), ("paddle.framework.io", "save"))
REPLICAS = (
    ("torch.nn.parallel.distributed", "DistributedDataParallel"),
    ("torch.distributed.fsdp.fully_sharded_data_parallel", "FullyShardedDataParallel"),
    ("paddle.distributed.parallel", "DataParallel"),
)
FLAGS = (
    ("torch.distributed.algorithms.join", "Join.__enter__", "joins"),
    ("torch.nn.parallel.distributed", "DistributedDataParallel.join", "joins"),
    ("accelerate.accelerator", "Accelerator.gather", "gathers"),
    ("accelerate.accelerator", "Accelerator.gather_for_metrics", "trims_padding"),
)
"""A call of each sets this field of the `Process` record."""

_DEFAULT_COLLATES = ("default_collate", "default_collate_fn")
_RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE"),
    ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def root_of(definition: Any) -> str:
    return str(getattr(definition, "__module__", "")).partition(".")[0]


def derives_from(value: Any, name: str) -> bool:
    """Whether its class is, or derives from, a framework's class of this name."""
    return any(base.__name__ == name and root_of(base) in ROOTS for base in type(value).__mro__)


def is_default_collate(function: Any) -> bool:
    return root_of(function) in ROOTS and getattr(function, "__name__", "") in _DEFAULT_COLLATES


def is_stream(dataset: Any) -> bool:
    return derives_from(dataset, "IterableDataset") or not hasattr(type(dataset), "__getitem__")


def is_subset(dataset: Any) -> bool:
    """A subclass that reads in its own way may give the indices another meaning."""
    read = getattr(type(dataset), "__getitem__", None)
    return root_of(read) in ROOTS and getattr(read, "__qualname__", "") == "Subset.__getitem__"


def gradients_are_off() -> bool:
    for name in ("torch", "paddle"):
        is_enabled = getattr(sys.modules.get(name), "is_grad_enabled", None)
        if is_enabled is not None and not is_enabled():
            return True
    return False


def is_being_compiled() -> bool:
    """PyTorch's compiler follows an optimizer's step into its hooks."""
    ask = getattr(sys.modules.get("torch.compiler"), "is_compiling", None)
    return ask is not None and bool(ask())


def compilers_disable() -> Any:
    return sys.modules["torch._dynamo"].disable


def _process_group() -> Any:
    module: Any = sys.modules.get("torch.distributed")
    is_there = hasattr(module, "is_initialized") and module.is_initialized()
    return module if is_there else None


def rank_and_world_size() -> tuple[int, int]:
    distributed = _process_group()
    if distributed is not None:
        return distributed.get_rank(), distributed.get_world_size()
    for names in _RANK_VARIABLES:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal() and int(rank) < int(size):
            return int(rank), int(size)
    return 0, 1


def lowest_rank_of(replica: Any) -> int | None:
    """The lowest rank of the group in which a wrapped model averages its gradients."""
    attributes = vars(replica)
    group = attributes.get("process_group", attributes.get("group"))
    distributed = _process_group()
    if group is None or (distributed and group.size() == distributed.get_world_size()):
        return 0
    if hasattr(distributed, "get_process_group_ranks"):
        return int(min(distributed.get_process_group_ranks(group)))
    return min(getattr(group, "ranks", ()), default=None)


def first_parameter_of(optimizer: Any) -> Any:
    attributes = vars(optimizer)
    groups = attributes.get("param_groups") or attributes.get("_parameter_list") or [None]
    return next(iter(groups[0]["params"]), None) if isinstance(groups[0], dict) else groups[0]


def seed_digest() -> int | None:
    generator = getattr(sys.modules.get("torch"), "default_generator", None)
    return None if generator is None else crc32(b"%d" % generator.initial_seed())


def global_generators() -> dict[str, Any]:
    """A module that the job has not imported stays so."""
    modules: Any = sys.modules
    found = {}
    if "random" in modules:
        found["the random module"] = getattr(
            getattr(modules["random"], "random", None), "__self__", None
        )
    if "numpy.random.mtrand" in modules:
        found["numpy.random"] = modules["numpy.random.mtrand"]._rand
    if hasattr(modules.get("torch"), "default_generator"):
        found["torch's default generator"] = modules["torch"].default_generator
    if hasattr(modules.get("paddle"), "base"):
        found["paddle's default generator"] = modules["paddle"].base.core.default_cpu_generator()
    return found


def versions() -> dict[str, str]:
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in LIBRARIES}
    del found["loaderguard"]
    known = {name: str(version) for name, version in found.items() if version}
    return {"python": sys.version.split()[0], **known}
