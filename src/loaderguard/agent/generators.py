"""The random generators that a dataset can draw from, and their states."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple
from zlib import crc32

from . import frameworks
from .digests import bytes_of
from .memory import memory_of


class Generator(NamedTuple):
    digest: Callable[[], int]
    seed: Callable[[int], object]
    """Only the driver of `audit FILE:NAME` seeds."""


def generators_in(objects: dict[str, Any]) -> dict[str, Generator]:
    """The global ones, and those among the objects, each under its first name."""
    first: dict[int, tuple[str, Any]] = {}
    for name, value in {**frameworks.global_generators(), **objects}.items():
        first.setdefault(id(value), (name, value))
    described = ((name, as_generator(value)) for name, value in first.values())
    return {name: generator for name, generator in described if generator is not None}


def as_generator(it: Any) -> Generator | None:
    bases = type(it).__mro__
    if not any(base.__name__ in ("Random", "RandomState", "Generator") for base in bases):
        return None
    kinds = {f"{frameworks.root_of(base)}.{base.__name__}" for base in bases}
    if "random.Random" in kinds and "random.SystemRandom" not in kinds:
        return Generator(lambda: hash(it.getstate()[1]) & 0xFFFFFFFF, it.seed)
    if kinds & {"numpy.RandomState", "mtrand.RandomState"}:
        return Generator(lambda: _of_numpy(it.__getstate__()), it.seed)
    if "numpy.Generator" in kinds:
        bits = it.bit_generator
        return Generator(
            lambda: _of_numpy(bits.state), lambda n: setattr(bits, "state", type(bits)(n).state)
        )
    if "torch.Generator" in kinds and str(getattr(it, "device", "cpu")) == "cpu":
        return Generator(lambda: _of_torch(it.get_state()), it.manual_seed)
    if "paddle.Generator" in kinds:
        # The fourth word is the engine's address.
        return Generator(
            lambda: crc32(str(it.get_state()).split(None, 4)[-1].encode()), it.manual_seed
        )
    return None


def _of_numpy(state: Any) -> int:
    return crc32(bytes_of(state))


def _of_torch(state: Any) -> int:
    return crc32(memory_of(state))
