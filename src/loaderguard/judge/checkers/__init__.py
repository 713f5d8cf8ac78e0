"""Checkers: pure functions from a history to findings."""

from collections.abc import Callable, Iterable

from ...findings import Finding
from ..history import History
from .arrays import check_axes, check_private_batches, check_views, check_writable
from .clean_up import check_clean_up
from .delivery import check_delivery
from .effects import (
    check_batched_reads,
    check_collate_fn,
    check_in_order,
    check_persistence,
    check_prefetch_factor,
    check_start_method,
    check_worker_init_fn,
)
from .ending import check_exit_status
from .epoch_count import check_epoch_count
from .hooks import check_hook_errors, check_hooks, check_open_file
from .leaks import check_growth, check_shared_memory, check_worker_count
from .noise import check_late_transform, check_output
from .order import check_finished_epoch, check_length, check_resumed_order, check_steady_order
from .progress import check_interrupts, check_observations, check_read_ahead
from .randomness import (
    check_draws,
    check_epoch_number,
    check_reseeding,
    check_reshuffle,
    check_seeds,
    check_seeds_of_ranks,
    check_shuffle,
)
from .ranks import check_ranks
from .reuse import check_reuse
from .seeded_draws import check_draws_of_ranks, check_draws_of_seeds
from .values import check_dtypes, check_values

Checker = Callable[[History], Iterable[Finding]]

CHECKERS: tuple[Checker, ...] = (
    check_delivery,
    check_observations,
    check_interrupts,
    check_read_ahead,
    check_growth,
    check_worker_count,
    check_shared_memory,
    check_draws,
    check_draws_of_ranks,
    check_draws_of_seeds,
    check_shuffle,
    check_reshuffle,
    check_epoch_number,
    check_seeds,
    check_seeds_of_ranks,
    check_reseeding,
    check_steady_order,
    check_resumed_order,
    check_finished_epoch,
    check_ranks,
    check_length,
    check_hooks,
    check_hook_errors,
    check_open_file,
    check_epoch_count,
    check_axes,
    check_private_batches,
    check_writable,
    check_views,
    check_values,
    check_dtypes,
    check_persistence,
    check_start_method,
    check_collate_fn,
    check_worker_init_fn,
    check_batched_reads,
    check_in_order,
    check_prefetch_factor,
    check_reuse,
    check_clean_up,
    check_exit_status,
    check_output,
    check_late_transform,
)
