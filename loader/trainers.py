"""What Lightning and accelerate do to a loader without telling it.

Neither has an interface for this, so the facts are read from the caller's stack. Neither is
imported here. `tox -e ecosystem` tests every name that is used.
"""

import inspect
import itertools
import math
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

_LIGHTNING = ("lightning", "pytorch_lightning", "lightning_fabric")
_REBUILDERS = {
    "accelerate": ("prepare_data_loader", "skip_first_batches"),
    **dict.fromkeys(_LIGHTNING, ("_get_dataloader_init_args_and_kwargs",)),
}
"""The functions that read a loader's settings, so as to build another in its place."""


class Progress(NamedTuple):
    """Where Lightning was when it saved a checkpoint."""

    epoch: int
    is_epoch_over: bool
    """Lightning ends an epoch by its own count, which may be before the loader's last batch."""
    trained: int
    untrained: int
    """The batches that it had fetched and not yet trained on."""
    takes_one_a_step: bool
    waits_for_longest: bool
    """Whether a loader that has ended stays so while other loaders go on."""


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_globals.get("__package__") != __package__:
            yield frame
        frame = frame.f_back


def rebuilder() -> str | None:
    """The library that is reading the loader's settings to replace it, if one is."""
    caller = next(_callers(), None)
    if caller is None:
        return None
    package, function = _package(caller), caller.f_code.co_qualname.partition(".")[0]
    return package if function in _REBUILDERS.get(package, ()) else None


def fit_loop(method: str) -> Any:
    """Lightning's training loop, if that has called this method of the loader or of a wrapper."""
    outside = itertools.dropwhile(lambda frame: frame.f_code.co_name == method, _callers())
    for frame in itertools.takewhile(lambda frame: _package(frame) in _LIGHTNING, outside):
        if frame.f_globals["__name__"].endswith(".fit_loop"):
            return frame.f_locals.get("self")
    return None


def progress_of(loop: Any) -> Progress:
    """Call this while Lightning loads a loader's state. It has restored its own by then."""
    try:
        return _progress_of(loop)
    except (AttributeError, TypeError) as error:
        raise ValueError(
            "cannot resume: this release of Lightning does not show how far it had trained"
        ) from error


def _progress_of(loop: Any) -> Progress:
    batches, loaders = loop.epoch_loop.batch_progress, loop._combined_loader
    trained, in_step = batches.current.processed, batches.current.ready - batches.current.processed
    length = (min if loaders._mode == "min_size" else max)(loaders.limits)
    step = inspect.signature(loop.trainer.lightning_module.training_step)
    takes_one_a_step = "dataloader_iter" not in step.parameters
    # Without a length, Lightning fetches a batch ahead to learn which batch is the last.
    looks_ahead = takes_one_a_step and length == math.inf
    return Progress(
        epoch=loop.epoch_progress.current.started - 1,
        is_epoch_over=trained >= length or (batches.is_last_batch and not in_step),
        trained=trained,
        untrained=in_step + int(looks_ahead),
        takes_one_a_step=takes_one_a_step,
        waits_for_longest=loaders._mode == "max_size",
    )
