"""The table of loader options. Adapters, files, scripts and the fuzzer all read it.

Besides its limits, a field may state these facts:

- `plain`: a plain target gets the option if its signature names it. Otherwise only an adapter can.
- `needs_workers`: the option makes no sense with `num_workers=0`.
- `on_demand`: only the scenarios about it set it. To `--option` it is one of the target's own.
- `if_required`: the value for a parameter that has no default, where ours is not fit to pass.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, fields
from typing import Any

from .fields import between, flag, non_defaults, one_of

ALWAYS_GIVEN = ("batch_size", "num_workers")
RANK_OPTIONS = ("rank", "world_size")
SAMPLERS, CALLBACKS = ("sampler", "batch_sampler"), ("collate_fn", "worker_init_fn")
UNBATCHED = "unbatched"
MOST_PRESETS = 8


@dataclass(frozen=True)
class Options:
    """Arguments for the loader. A scenario that sets one that a target lacks is unsupported."""

    batch_size: int = between(1, 100_000, default=4, plain=True)
    num_workers: int = between(0, 64, default=0, plain=True)
    """For a chunk dataset, this is the number of preloaders."""
    prefetch_factor: int | None = between(
        1, 1000, default=None, plain=True, needs_workers=True, if_required=2
    )
    persistent_workers: bool = flag(plain=True, needs_workers=True)
    shuffle: bool = flag(plain=True)
    drop_last: bool = flag(plain=True)
    worker_type: str = one_of("default", "thread", "inline")
    """`inline` reads in the consumer's thread where the default would prefetch."""
    multiprocessing_context: str = one_of(
        "default", "fork", "forkserver", "spawn", plain=True, needs_workers=True, if_required=None
    )
    buffer_size: int | None = between(1, 1_000_000, default=None)
    """Samples in a chunk dataset's cache, or in a sharded reader's output queue."""
    world_size: int = between(1, 64, default=1)
    """With more than one, each build is for the next rank, which is passed as `rank`."""
    timeout: int | None = between(1, 60, default=None, plain=True, on_demand=True, if_required=60)
    """The seconds that `next()` may wait for a batch."""
    seed: int | None = between(0, 1 << 30, default=None, plain=True, on_demand=True, if_required=1)
    """Two builds get this seed, the next two the number after it, and so on."""
    custom: str = one_of(
        "nothing", *SAMPLERS, *CALLBACKS, "generator", "in_order", UNBATCHED, on_demand=True
    )
    """One more argument. A sampler goes backwards, a generator has the seed, in_order is False.

    `unbatched` passes None as the `batch_size`.
    """
    preset: int = between(0, MOST_PRESETS, default=0, on_demand=True)
    """Which of its adapter's `presets` the loader is given, counted from 1."""

    @property
    def label(self) -> str:
        """Such as `2-persistent-thread`, in characters that pytest's -k accepts."""
        traits = ["persistent"] if self.persistent_workers else []
        traits += (
            choice
            for choice in (self.worker_type, self.multiprocessing_context)
            if choice != "default"
        )
        return "-".join([str(self.num_workers or "no"), *(traits or ["workers"])])

    @property
    def needs_workers(self) -> list[str]:
        """The options that are set, and make no sense with `num_workers=0`."""
        return [name for name in options_that("needs_workers") if name in non_defaults(self)]

    def seed_of(self, build: int) -> int:
        return (self.seed or 0) + build // self.world_size // 2

    def arguments(self, supported: Container[str] | None = None, build: int = 0) -> dict[str, Any]:
        """The keywords for a scenario's loader number `build`, counted from 0."""
        every = {
            **{name: getattr(self, name) for name in ALWAYS_GIVEN},
            **non_defaults(self),
            **({"rank": build % self.world_size} if self.world_size > 1 else {}),
            **({} if self.seed is None else {"seed": self.seed_of(build)}),
        }
        return {k: v for k, v in every.items() if supported is None or k in supported}


def without_option_values(name: str) -> str:
    """A scenario that is run with several values of `--option` has them at its name's end."""
    return re.sub(r"\[\w+:[\w.:+-]*\]$", "", name)


@functools.lru_cache(maxsize=None)
def options_that(fact: str) -> tuple[str, ...]:
    return tuple(field.name for field in fields(Options) if field.metadata.get(fact))


@functools.lru_cache(maxsize=None)
def values_if_required() -> Mapping[str, Any]:
    """What a factory's parameter gets when it has no default and the scenario does not set it."""
    values = {
        field.name: field.metadata.get("if_required", field.default)
        for field in fields(Options)
        if field.metadata.get("plain") and field.name not in ALWAYS_GIVEN
    }
    return {**values, "rank": 0, "world_size": 1}
