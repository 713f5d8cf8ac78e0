"""Gives each reader a ticket to its epoch's file, and follows its fetcher."""

from __future__ import annotations

import functools
import sys
import threading
import time
from typing import Any

from . import frameworks
from .consumer import ByIdentity
from .frameworks import Fetcher
from .reader import Reader, Ticket
from .safety import After, around, spied_on

THREAD = threading.local()
"""Its `epoch` is the one that this thread is starting."""
FOLLOWED: set[str] = set()
"""The modules whose fetchers are followed. An old release has none."""
_TICKET = "_loaderguard_ticket"


def starting_a_process(process: Any) -> None:
    """The process object reaches the child under every start method."""
    epoch = getattr(THREAD, "epoch", None)
    if epoch is not None:
        vars(process)[_TICKET] = epoch.ticket()


def _own_ticket() -> Any:
    module: Any = sys.modules.get("multiprocessing.process")
    return module and vars(module.current_process()).get(_TICKET)


def is_a_worker() -> bool:
    return _own_ticket() is not None


class _Reading:
    """A fetcher's current epoch. It is opened at the first batch, by when the link leads to it."""

    def __init__(self, ticket: Ticket) -> None:
        self.ticket, self.attempt = ticket, time.monotonic_ns()
        self.reader: Reader | None = None
        self.is_open = self.sees_samples = False


_readings: ByIdentity[_Reading] = ByIdentity()


def follow_fetcher(seam: Fetcher, module: Any) -> None:
    kind = getattr(module, seam.name, None)
    if not hasattr(kind, "fetch"):
        return
    if seam.begins != "__init__":
        around(kind, "__init__", _handing_out_a_ticket)
    around(kind, seam.begins, _beginning)
    around(kind, "fetch", functools.partial(_fetching, seam))
    FOLLOWED.add(seam.module)


def _handing_out_a_ticket(fetcher: Any, *_: Any) -> None:
    """Such a fetcher is made by the consumer, and then sent to its thread or process."""
    if getattr(THREAD, "epoch", None) is not None:
        vars(fetcher)[_TICKET] = THREAD.epoch.ticket()


def _beginning(fetcher: Any, *_: Any) -> None:
    epoch = getattr(THREAD, "epoch", None)
    ticket = vars(fetcher).get(_TICKET) or (epoch and epoch.ticket())
    if not ticket and not getattr(THREAD, "is_fetching", False):
        ticket = _own_ticket()
    if ticket:
        _readings.set(fetcher, _Reading(Ticket(*ticket)))


def _fetching(seam: Fetcher, fetcher: Any, indices: Any = None, *_: Any) -> After | None:
    reading = _readings.get(fetcher)
    if reading is None:
        return None
    attributes = vars(fetcher)
    collate, is_batched = attributes[seam.collate], bool(attributes.get(seam.is_batched, True))
    if not reading.is_open:
        reading.is_open = True
        is_own = collate is not None and not frameworks.is_default_collate(collate)
        reading.sees_samples = is_batched and is_own
        reading.reader = Reader.open(reading.ticket, reading.attempt, fetcher.dataset)
        if reading.reader is not None:
            others = {"collate_fn": collate, "the stream": attributes.get("dataset_iter")}
            reading.reader.begin(others, sees_samples=reading.sees_samples)
    reader = reading.reader
    if reader is None:
        return None
    was_fetching, THREAD.is_fetching = getattr(THREAD, "is_fetching", False), True
    if reader.before(indices, is_batched=is_batched) and reading.sees_samples:
        attributes[seam.collate] = spied_on(collate, reader.see_samples)

    def after(batch: Any, error: BaseException | None) -> None:
        attributes[seam.collate], THREAD.is_fetching = collate, was_fetching
        if error is not None:
            reader.fail(error)
        else:
            reader.after(batch, is_batched=is_batched)

    return after
