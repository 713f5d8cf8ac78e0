"""Reads a loader's options, and what its samplers promise, from its attributes."""

from __future__ import annotations

from typing import Any
from zlib import crc32

from ..protocol.records import Sampling, Setup
from . import frameworks
from .digests import bytes_of
from .lengths import length_of
from .places import definition_of
from .reach import reach

_BATCHERS = ("BatchSampler", "BatchSamplerShard", "SkipBatchSampler")
_IN_ORDER = ("SequentialSampler", "SequenceSampler")
_RANDOM = ("RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler", "SeedableRandomSampler")
_DISTRIBUTED = ("DistributedSampler", "DistributedBatchSampler", "StatefulDistributedSampler")
_SHARE_COUNTS = ("num_replicas", "nranks", "num_processes", "world_size")
_MOST_LAYERS = 8


def base_of(dataset: Any) -> tuple[Any, list[Any]]:
    """The dataset under all subsets, and their indices from the outermost in."""
    subsets = []
    while frameworks.is_subset(dataset):
        subsets.append(dataset.indices)
        dataset = dataset.dataset
    return dataset, subsets


def dataset_of(loader: Any) -> Any:
    """A loader that has no dataset is itself the stream."""
    return getattr(loader, "__dict__", {}).get("dataset", loader)


def setup_of(loader: Any) -> Setup:
    options, dataset = getattr(loader, "__dict__", {}), dataset_of(loader)
    base, subsets = base_of(dataset)
    is_stream = dataset is loader or frameworks.is_stream(dataset)
    samplers = [] if is_stream else _samplers_of(loader)
    layers = [options, *(getattr(sampler, "__dict__", {}) for sampler in samplers)]
    sizes = [layer["batch_size"] for layer in layers if type(layer.get("batch_size")) is int]
    chosen = [
        layer["indices"] for layer in layers[1:] if "indices" in layer and _is_stock(samplers[-1])
    ]
    kind = type(base)
    return Setup(
        loader=type(loader).__name__,
        dataset=f"the {kind.__name__}" if kind.__module__ == "builtins" else kind.__name__,
        is_stream=is_stream,
        length=None if dataset is loader else length_of(dataset),
        base_length=None if is_stream else length_of(base),
        split=crc32(b"".join(map(bytes_of, subsets + chosen))),
        batch_size=sizes[0] if sizes else None,
        batches=None if is_stream else length_of(loader),
        drop_last=any(layer.get("drop_last") is True for layer in layers),
        workers=int(options.get("num_workers") or 0),
        is_persistent=bool(options.get("persistent_workers") or options.get("_persistent_workers")),
        has_worker_init=options.get("worker_init_fn") is not None,
        has_set_epoch=hasattr(kind, "set_epoch"),
        sampling=_sampling_of(samplers, dataset),
        reads_at=definition_of(getattr(kind, "__iter__" if is_stream else "__getitem__", None)),
    )


def _samplers_of(loader: Any) -> list[Any]:
    """The one that gives the batches comes first."""
    found, holder = [], loader
    for _ in range(_MOST_LAYERS):
        attributes = getattr(holder, "__dict__", {})
        inner = (attributes.get(key) for key in ("batch_sampler", "sampler"))
        holder = next((sampler for sampler in inner if hasattr(type(sampler), "__iter__")), None)
        if holder is None:
            break
        found.append(holder)
    return found


def _design_of(sampler: Any) -> str:
    """The name of the library's class whose `__iter__` it has, or nothing for the job's own."""
    method = type(sampler).__iter__
    is_a_librarys = frameworks.root_of(method) in frameworks.LIBRARIES
    return str(method.__qualname__).partition(".")[0] if is_a_librarys else ""


def _is_stock(sampler: Any) -> bool:
    return _design_of(sampler) in (*_BATCHERS, *_IN_ORDER, *_RANDOM, *_DISTRIBUTED)


def _sampling_of(samplers: list[Any], dataset: Any) -> Sampling:
    if not samplers:
        return Sampling()
    own = [sampler for sampler in samplers if _design_of(sampler) not in _BATCHERS] or samplers
    sampling = Sampling(type(own[0]).__name__, any(map(_is_random, samplers)))
    sampling.has_set_epoch = any(hasattr(type(sampler), "set_epoch") for sampler in own)
    sampling.pads_batches = any(_design_of(s) == "BatchSamplerShard" for s in samplers)
    for sampler in samplers:
        attributes = getattr(sampler, "__dict__", {})
        counts = [attributes[key] for key in _SHARE_COUNTS if type(attributes.get(key)) is int]
        sampling.shares += counts[:1]
    is_batched_twice = [*map(_design_of, samplers)].count("BatchSampler") > 1
    if all(map(_is_stock, samplers)) and not is_batched_twice:
        attributes = vars(samplers[-1])
        source = attributes.get("indices", attributes.get("data_source", attributes.get("dataset")))
        sampling.covers = length_of(dataset if source is None else source)
        wanted = attributes.get("_num_samples") or 0
        sampling.replaces = bool(attributes.get("replacement")) or wanted > (sampling.covers or 0)
        if wanted or _design_of(samplers[-1]) == "WeightedRandomSampler":
            sampling.covers = None
    return sampling


def _is_random(sampler: Any) -> bool:
    """A sampler of the job's own counts if it can shuffle, and has no switch that is off."""
    attributes = getattr(sampler, "__dict__", {})
    if type(attributes.get("shuffle")) is bool:
        return bool(attributes["shuffle"])
    if _design_of(sampler) or not hasattr(type(sampler).__iter__, "__code__"):
        return _design_of(sampler) in (*_RANDOM, *_DISTRIBUTED)
    return reach({"sampler": sampler}).can_shuffle
