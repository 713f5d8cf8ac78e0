"""What the driver of `audit FILE:NAME` is told for one run, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..core.stacks import Frame


@dataclass(frozen=True)
class Experiment:
    target: dict[str, Any]
    folder: str
    """The driver writes each rank's `Answer` here."""
    batches: int
    seconds: float
    """An epoch is cut short after so many batches, or so many seconds from its first."""
    workers: int | None = None
    """None leaves the loader as it is written."""
    epochs: int = 2
    breaks: bool = False
    """Whether it breaks epochs off again and again, in place of reading them."""
    world_size: int = 1
    seeds_ranks_apart: bool = True
    plain: str | None = None
    """A loader's module. Then that loader is run on a plain dataset, and not the user's own."""
    is_persistent: bool = False
    loader_class: str | None = None
    """A class of the user's, as `module:name`, whose `num_workers` is set as a framework's is."""


@dataclass
class Failure:
    summary: str
    text: str
    frames: list[Frame]
    """The user's own, innermost first."""
    is_advice: bool = False
    """Whether the summary is all there is to say, as when the function cannot be called."""


@dataclass
class Answer:
    """The driver writes this again at each stage, so that it says where a hang was."""

    stage: str = "in the import"
    is_built: bool = False
    epochs_read: int = 0
    is_done: bool = False
    failure: Failure | None = None
    workers: int | None = None
    """The count that the user's code gives. It is None if there is no way to set another."""
    loader_class: str | None = None
    framework: str | None = None
    """The module of the framework's loader that it uses, if any."""
    is_persistent: bool = False
    takes_a_rank: bool = False
    """Whether the function has a `rank` parameter, or its code asks the process group."""
    world_size: int | None = None
    set_epoch: list[str] = field(default_factory=list)
    """The classes whose `set_epoch` the driver has called."""
    counts: list[dict[str, int]] = field(default_factory=list)
    """The threads, child processes and descriptors after each round of breaks."""
    defined_at: Frame | None = None
