"""Errors, and how a dataset's exception crosses from a worker to the consumer."""

import pickle
import traceback
from collections.abc import Callable
from typing import Any


class WorkerError(RuntimeError):
    """A worker died, or what it produced could not be sent to the consumer."""


class WorkerTimeoutError(TimeoutError, WorkerError):
    """No batch came within `timeout`. The message has the worker's sample and stack."""


class StoppedError(RuntimeError):
    def __init__(self, message: str = "the loader was closed before this epoch ended") -> None:
        super().__init__(message)


class RemoteTracebackError(Exception):
    """The `__cause__` of a worker's exception. Its text is the traceback in the worker."""


def stop_iteration_error() -> RuntimeError:
    """Replace a dataset's StopIteration, which the consumer would take for the epoch's end."""
    return RuntimeError("the dataset or collate_fn raised StopIteration")


class Failure:
    """An exception on its way to the consumer. Pickling one always succeeds."""

    def __init__(self, error: BaseException, *, fatal: bool = False) -> None:
        self.fatal = fatal
        """Whether this failure ends the epoch."""
        self._errors = [error]
        if isinstance(error, StopIteration):
            self._errors = [stop_iteration_error()]
        elif isinstance(error, SystemExit):
            self._errors = [WorkerError(f"a worker called sys.exit with status {error.code}")]
        if self._errors[0] is not error:
            self._errors[0].__cause__ = error

    def take(self) -> BaseException:
        """Return the exception and forget it, so that its traceback forms no reference cycle."""
        return self._errors.pop()

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        error = self._errors[0]
        summary = "".join(traceback.format_exception_only(error)).strip()
        remote_traceback = "".join(traceback.format_exception(error))
        return _unpickle_failure, (_pickled(error), summary, remote_traceback, self.fatal)


class _WithoutInit:
    """Pickles an exception whose `__init__` cannot be called with its own `args`."""

    def __init__(self, error: BaseException) -> None:
        self.error = error

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _rebuild, (type(self.error), self.error.args, vars(self.error))


def _rebuild(
    kind: type[BaseException], args: tuple[Any, ...], state: dict[str, Any]
) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(state)
    return error


def _pickled(error: BaseException) -> bytes:
    """Pickle the error so that its type, and if possible its message, survive. Else return b''."""
    same_type = b""
    for form in (error, _WithoutInit(error)):
        try:
            data = pickle.dumps(form)
            copy = pickle.loads(data)
            if type(copy) is type(error) and str(copy) == str(error):
                return data
        except Exception:
            continue
        if type(copy) is type(error):  # The messages may differ only by an object's address.
            same_type = data
    return same_type


def _unpickle_failure(data: bytes, summary: str, remote_traceback: str, fatal: bool) -> Failure:
    try:
        error = pickle.loads(data)
    except Exception:
        error = WorkerError(f"a worker raised an exception that cannot be pickled: {summary}")
    error.__cause__ = RemoteTracebackError(f"in the worker:\n{remote_traceback.rstrip()}")
    return Failure(error, fatal=fatal)
