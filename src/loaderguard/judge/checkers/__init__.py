"""Checkers: pure functions from a history to findings."""

from collections.abc import Callable, Iterable

from ...findings import Finding
from ..history import History
from .delivery import check_delivery
from .ending import check_exit_status
from .leaks import check_growth, check_shared_memory
from .noise import check_late_transform, check_output
from .progress import check_observations, check_read_ahead
from .randomness import check_draws, check_epoch_number, check_reshuffle, check_shuffle
from .ranks import check_ranks

Checker = Callable[[History], Iterable[Finding]]

CHECKERS: tuple[Checker, ...] = (
    check_delivery,
    check_observations,
    check_read_ahead,
    check_growth,
    check_shared_memory,
    check_draws,
    check_shuffle,
    check_reshuffle,
    check_epoch_number,
    check_ranks,
    check_exit_status,
    check_output,
    check_late_transform,
)
