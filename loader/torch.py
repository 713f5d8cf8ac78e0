"""PyTorch's DataLoader over our workers and transport. Changing the import is the migration.

Only this module, `torch_iterator` and `torch_worker` import PyTorch or use its private names. Each
private name has a test in tests/frameworks/test_torch_private_names.py.
"""

import copy
import functools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Generic, Self

from torch.utils import data

from . import arguments, lifecycle, trainers
from .datasets import T_co
from .errors import StoppedError
from .lifecycle import WeakGroup
from .position import FORMAT
from .torch_iterator import Batches, Engine, InlineBatches, WorkerBatches
from .torch_schedule import TorchSchedule

__all__ = ["DataLoader"]

_NO_POSITION = {"format": FORMAT, "position": None}


def __getattr__(name: str) -> Any:
    """The rest of `torch.utils.data`, so that a whole import line can move here."""
    if name.startswith("_") or name not in data.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(data, name)


class _Additions:
    """All that this class stores on a loader, under one name that no subclass will use."""

    def __init__(self, schedule: TorchSchedule, is_closed: bool = False) -> None:
        self.schedule = schedule
        self.is_closed = is_closed
        self.engines: WeakGroup[Engine] = WeakGroup()
        self.replaced_by: str | None = None
        """The library that has built another loader from this one, which then gives no batches."""
        self.has_foreign_iterator = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the position, but none of the workers."""
        return _Additions, (copy.copy(self.schedule), self.is_closed)


class DataLoader(data.DataLoader, Generic[T_co]):  # type: ignore[misc]
    """`torch.utils.data.DataLoader`, with `close()`, `set_epoch()` and `state_dict()` added."""

    _iterator: Any

    # Lightning reads the signature to rebuild a loader, so it has to be PyTorch's own.
    @functools.wraps(data.DataLoader.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.__added = _Additions(TorchSchedule())
        super().__init__(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_iterator": None, "_DataLoader__added": copy.copy(self.__added)}

    def __iter__(self) -> Iterator[Any]:
        if self.__added.is_closed:
            raise StoppedError("the loader is closed")
        self.__added.replaced_by = None
        if self._iterator is None:  # Our `_get_iterator` clears this, unless a subclass avoids it.
            self.__added.has_foreign_iterator = True
        return super().__iter__()  # type: ignore[no-any-return]

    def _get_iterator(self) -> Iterator[Any]:
        self.__added.has_foreign_iterator = False
        engine = Engine(self, self.__added.schedule)
        self.__added.engines.add(engine)
        if self.__added.is_closed:  # Another thread's `close` may have missed the engine.
            engine.close()
        return (WorkerBatches if engine.num_workers else InlineBatches)(self, engine)

    @property
    def multiprocessing_context(self) -> Any:
        """A library that replaces the loader reads this setting, which is how we notice."""
        if library := trainers.rebuilder():
            if self.__added.schedule.resumes_part_way:
                raise RuntimeError(_replaced(library))
            self.__added.replaced_by = library
        return super().multiprocessing_context

    @multiprocessing_context.setter
    def multiprocessing_context(self, context: Any) -> None:
        data.DataLoader.multiprocessing_context.fset(self, context)

    def close(self) -> None:
        """Stop every worker permanently. Unfinished iterators raise from now on."""
        self.__added.is_closed = True
        for engine in self.__added.engines:
            engine.close()
        self._iterator = None
        lifecycle.wait_for_reads()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def set_epoch(self, epoch: int) -> None:
        """Set the next epoch's number here, in the samplers and in every copy of the dataset."""
        self.__schedule().set_epoch(arguments.whole_number("epoch", epoch, 0))

    def state_dict(self) -> dict[str, Any]:
        """The latest iterator's position. After a finished epoch, it is the start of the next."""
        if (reason := self.__why_no_position()) is None:
            return self.__schedule().state_dict()
        if trainers.fit_loop("state_dict"):  # The model must still be saved.
            return dict(_NO_POSITION)
        raise RuntimeError(reason)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next `iter()` resume. A state that does not fit raises and changes nothing."""
        progress = None
        if loop := trainers.fit_loop("load_state_dict"):
            progress, self.__added.replaced_by = trainers.progress_of(loop), None
        reason = self.__why_no_position()
        kept = (value for name, value in vars(self).items() if name != "_iterator")
        if any(isinstance(value, Batches) for value in kept):
            reason = f"{type(self).__name__} keeps an iterator, which would ignore a loaded state"
        if progress is not None and (reason or state_dict == _NO_POSITION):
            if not progress.is_epoch_over:
                message = "this subclass has no position, so the epoch starts again, as in PyTorch"
                warnings.warn(message, stacklevel=2)
            return
        if reason is not None:
            raise RuntimeError(reason)
        self.__schedule().load_state_dict(state_dict)
        self._iterator = None  # Those workers were seeded for another run.
        if progress is not None:
            own = (DataLoader.__iter__, DataLoader._get_iterator)
            is_wrapped = (type(self).__iter__, type(self)._get_iterator) != own
            self.__schedule().follow(progress, is_wrapped=is_wrapped)

    def __schedule(self) -> TorchSchedule:
        """The schedule, with the settings that the next epoch would have."""
        is_running = self.num_workers and isinstance(self._iterator, Batches)
        engine = self._iterator.engine if is_running else Engine(self, self.__added.schedule)
        return engine.configure()

    def __why_no_position(self) -> str | None:
        if self.__added.replaced_by is not None:
            return _replaced(self.__added.replaced_by)
        if self.__added.has_foreign_iterator:
            return (
                f"{type(self).__name__} makes an iterator of its own, so the loader's "
                "position can be neither saved nor restored"
            )
        return None


def _replaced(library: str) -> str:
    return (
        f"{library} builds another loader in place of this one, so this one's position can be "
        "neither saved nor restored. Resume through the loader that it returns."
    )
