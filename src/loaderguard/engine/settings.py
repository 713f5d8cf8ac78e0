"""What `check` and `fuzz` are both told."""

from dataclasses import dataclass
from pathlib import Path

from ..observe.linux.machine import usable_cores
from ..run.session import Session
from ..targets import Target

_MOST_JOBS = 8


@dataclass(frozen=True)
class Settings:
    target: Target
    is_target_named: bool = True
    """False if the user named none, and so got the default."""
    fresh: bool = False
    wall_clock: bool = False
    jobs: int | None = None
    baseline: Path | None = None
    update_baseline: bool = False
    out: Path | None = None

    @property
    def most_jobs(self) -> int:
        """Much of a scenario is waiting, so by default cores are shared."""
        return self.jobs or min(_MOST_JOBS, 2 * usable_cores())

    def open_session(self) -> Session:
        return Session(self.target, fresh=self.fresh, wall_clock=self.wall_clock)
