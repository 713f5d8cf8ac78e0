"""What one play of an audit is told, besides its steps."""

from __future__ import annotations

from dataclasses import dataclass

BUILD_SEED = 1_000_003
"""Data that is drawn at the import or the build has to be the same in every play."""


@dataclass(frozen=True)
class Settings:
    batches: int
    seconds: float
    """An epoch is cut short after so many batches, or so many seconds from its first."""
    workers: int | None = None
    """None leaves the loader as it is written."""
    rank: int = 0
    world_size: int = 1
    seed: int = 0
    """For the global generators, from when the dataset exists."""
    pins_draws: bool = False
    """Every generator is seeded from the sample's index before each read."""
    loader_class: str | None = None
    """A class, as `module:name`, whose `num_workers` is set as a framework's would be."""
