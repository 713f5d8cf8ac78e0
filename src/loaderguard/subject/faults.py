"""The errors that a probe dataset raises, and the objects that cannot travel."""

from __future__ import annotations

import threading
from typing import Any

from ..datasets.spec import FAILURE_MESSAGE
from ..protocol import events
from ..protocol.folder import RunFolder
from ..protocol.samples import id_in


class ProbeError(Exception):
    """The error that a scenario makes a read raise."""


class ProbeArgumentsError(Exception):
    """An error that cannot be rebuilt from its message, which is how pickle would do it."""

    def __init__(self, what: str, sample: int) -> None:
        super().__init__(f"{what} {sample}")


def failure(kind: str, sample: int) -> Exception:
    class LocalError(Exception):
        """Pickle cannot find a class that was defined in a function."""

    if kind == "two-arguments":
        return ProbeArgumentsError(FAILURE_MESSAGE, sample)
    of_kind = {"StopIteration": StopIteration, "local-class": LocalError}.get(kind, ProbeError)
    error = of_kind(f"{FAILURE_MESSAGE} {sample}")
    if kind == "unpicklable":
        vars(error)["lock"] = threading.Lock()
    return error


class UnpicklableText(str):
    """A subclass of str, so that every collate function lets it through."""

    _folder: RunFolder
    _was_refused = False

    def __new__(cls, text: str, folder: RunFolder) -> UnpicklableText:
        self = super().__new__(cls, text)
        self._folder = folder
        return self

    def __deepcopy__(self, memo: object) -> UnpicklableText:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        if not self._was_refused:  # An event counts as progress, and a loader may retry for ever.
            self._was_refused = True
            self._folder.emit(events.PickleRefused(id_in(self) or 0))
        raise TypeError("this probe leaf cannot be pickled")


class FailsToUnpickle:
    """Most of its pickle comes after the part that raises, and is more than a pipe holds."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _refuse, (), bytes(1 << 22)


def _refuse() -> None:
    raise ProbeError(f"{FAILURE_MESSAGE}s, as it cannot be unpickled")
