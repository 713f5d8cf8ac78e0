"""Samplers: the order in which a map-style dataset is read."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from . import arguments
from .arguments import Seed, as_generator

T_co = TypeVar("T_co", covariant=True)
_BLOCK = 4096


class Sampler(Generic[T_co]):
    """Any iterable of indices works as a sampler, so this base class is optional.

    A random sampler needs `state_dict` and `load_state_dict` for a loader to resume. They are
    called before a pass begins.
    """

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class _DrawingSampler(Sampler[int]):
    """Each pass has a generator of its own, so a pass that is cut short does not alter the next."""

    def __init__(self, generator: Seed) -> None:
        self._seed = int(as_generator(generator).integers(2**62))
        self._passes = 0

    def __iter__(self) -> Iterator[int]:
        self._passes += 1
        return _as_ints(self._draw(np.random.default_rng([self._seed, self._passes - 1])))

    def _draw(self, generator: np.random.Generator) -> Any:
        raise NotImplementedError

    def state_dict(self) -> dict[str, int]:
        return {"seed": self._seed, "passes": self._passes}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._seed, self._passes = state["seed"], state["passes"]


class RandomSampler(_DrawingSampler):
    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Seed = None,
    ) -> None:
        super().__init__(generator)
        self.data_source = data_source
        self.replacement = arguments.flag("replacement", replacement)
        self._num_samples = (
            None if num_samples is None else arguments.whole_number("num_samples", num_samples, 1)
        )
        if num_samples and not len(data_source):
            raise ValueError("num_samples cannot be drawn from an empty data_source")

    def _draw(self, generator: np.random.Generator) -> Any:
        size = len(self.data_source)
        if self.replacement and size:
            return generator.integers(size, size=len(self))
        if len(self) <= size:
            return generator.permutation(size)[: len(self)]
        rounds = [generator.permutation(size) for _ in range(0, len(self), size)]
        return np.concatenate(rounds)[: len(self)]

    def __len__(self) -> int:
        return self._num_samples or len(self.data_source)


class SubsetRandomSampler(_DrawingSampler):
    def __init__(self, indices: Sequence[int], generator: Seed = None) -> None:
        super().__init__(generator)
        self.indices = indices

    def _draw(self, generator: np.random.Generator) -> Any:
        keys: Any = self.indices
        if not hasattr(keys, "__array__") and not isinstance(keys, range):
            keys = np.fromiter(keys, object, len(keys))  # A key may be a tuple or a string.
        return generator.permutation(np.asarray(keys))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(_DrawingSampler):
    def __init__(
        self,
        weights: Sequence[float],
        num_samples: int,
        replacement: bool = True,
        generator: Seed = None,
    ) -> None:
        super().__init__(generator)
        self.weights = np.asarray(weights, dtype=np.float64)
        self.num_samples = arguments.whole_number("num_samples", num_samples, 1)
        self.replacement = arguments.flag("replacement", replacement)
        usable = self.weights.ndim == 1 and np.isfinite(self.weights).all() and self.weights.any()
        if not usable or (self.weights < 0).any():
            raise ValueError("weights must be a flat sequence: finite, not negative, not all zero")
        if not replacement and num_samples > np.count_nonzero(self.weights):
            raise ValueError("without replacement, num_samples cannot exceed the non-zero weights")

    def _draw(self, generator: np.random.Generator) -> Any:
        chances = self.weights / self.weights.sum()
        return generator.choice(len(chances), self.num_samples, self.replacement, chances)

    def __len__(self) -> int:
        return self.num_samples


class DistributedSampler(Sampler[int]):
    """One rank's share. All shares are equally long, by repeating samples or with `drop_last`.

    `num_replicas` and `rank` default to $WORLD_SIZE and $RANK. Call `set_epoch` to reshuffle.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.dataset = dataset
        self.num_replicas = _given_or_from_environment(
            "num_replicas", num_replicas, "WORLD_SIZE", 1
        )
        self.rank = _given_or_from_environment("rank", rank, "RANK", 0)
        if self.rank >= self.num_replicas:
            raise ValueError(
                f"rank must be below num_replicas ({self.num_replicas}), not {self.rank}"
            )
        self.shuffle = arguments.flag("shuffle", shuffle)
        self.seed = arguments.whole_number("seed", seed, 0)
        self.drop_last = arguments.flag("drop_last", drop_last)
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        order = np.arange(len(self.dataset))
        if self.shuffle:
            np.random.default_rng([self.seed, self.epoch]).shuffle(order)
        return _as_ints(
            np.resize(order, len(self) * self.num_replicas)[self.rank :: self.num_replicas]
        )

    def __len__(self) -> int:
        return count_batches(len(self.dataset), self.num_replicas, self.drop_last)


class BatchSampler(Sampler[list[Any]]):
    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        self.sampler = sampler
        self.batch_size = arguments.whole_number("batch_size", batch_size, 1)
        self.drop_last = arguments.flag("drop_last", drop_last)

    def __iter__(self) -> Iterator[list[Any]]:
        # A random sampler must begin its pass now, not when the first batch is requested.
        return self._batches(iter(self.sampler))

    def _batches(self, indices: Iterator[Any]) -> Iterator[list[Any]]:
        while len(batch := list(itertools.islice(indices, self.batch_size))) == self.batch_size:
            yield batch
        if batch and not self.drop_last:
            yield batch

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)  # type: ignore[arg-type]


def count_batches(samples: int, batch_size: int, drop_last: bool) -> int:
    return samples // batch_size if drop_last else -(-samples // batch_size)


def _as_ints(indices: Any) -> Iterator[int]:
    """Convert in blocks, because a list of every index is several times larger than the array."""
    blocks = (indices[start : start + _BLOCK].tolist() for start in range(0, len(indices), _BLOCK))
    return itertools.chain.from_iterable(blocks)


def _given_or_from_environment(name: str, value: int | None, variable: str, minimum: int) -> int:
    if value is None:
        if not os.environ.get(variable, "").isdecimal():
            raise ValueError(f"give {name}, or set ${variable} to a whole number")
        value = int(os.environ[variable])
    return arguments.whole_number(name, value, minimum)
