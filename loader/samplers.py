"""Samplers: the order in which a map-style dataset is read."""

import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from . import arguments

T_co = TypeVar("T_co", covariant=True)


class Sampler(Generic[T_co]):
    """Any iterable of indices will do as a sampler; this base class is optional."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """A new permutation for each pass."""

    def __init__(
        self, data_source: Sized, *, generator: np.random.Generator | int | None = None
    ) -> None:
        self.data_source = data_source
        self.generator = as_generator(generator)

    def __iter__(self) -> Iterator[int]:
        return map(int, self.generator.permutation(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class BatchSampler(Sampler[list[Any]]):
    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        self.sampler = sampler
        self.batch_size = arguments.whole_number("batch_size", batch_size, 1)
        self.drop_last = arguments.flag("drop_last", drop_last)

    def __iter__(self) -> Iterator[list[Any]]:
        indices = iter(self.sampler)
        while len(batch := list(itertools.islice(indices, self.batch_size))) == self.batch_size:
            yield batch
        if batch and not self.drop_last:
            yield batch

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)  # type: ignore[arg-type]


def count_batches(samples: int, batch_size: int, drop_last: bool) -> int:
    return samples // batch_size if drop_last else -(-samples // batch_size)


def as_generator(generator: np.random.Generator | int | None) -> np.random.Generator:
    """With None, seed from numpy's global state, so that `np.random.seed` repeats a run."""
    if isinstance(generator, np.random.Generator):
        return generator
    if generator is None:
        return np.random.default_rng(np.random.randint(2**63, dtype=np.int64))
    return np.random.default_rng(arguments.whole_number("generator", generator, 0))
