"""An adapter tells the subject how to build one kind of loader."""

from __future__ import annotations

import inspect
from types import MappingProxyType
from typing import Any, Callable, ClassVar, Generic, Iterator, Mapping, Sequence

from .contract import Contract
from .core.options import ALWAYS_GIVEN, RANK_OPTIONS, options_that, values_if_required


class Adapter:
    """The adapter for a plain `factory(dataset, batch_size=..., num_workers=...)`.

    Subclass it for another contract, other kinds of dataset, or other argument names. It runs in
    the subject. A spawned worker gets a new instance of the same class, made with no arguments.
    """

    contract: ClassVar[Contract] = Contract()
    factory: Any = None
    """The function or class that makes a loader. `--like` replaces it with the user's."""
    forwarded: ClassVar[tuple[str, ...]] = ALWAYS_GIVEN
    """The options that a `**kwargs` in the factory's signature is taken to accept."""
    presets: ClassVar[Sequence[Mapping[str, Any]]] = ()
    """Sets of the factory's own keywords, with literal values, under which the same laws hold."""
    renames: Mapping[str, str] = MappingProxyType({})
    """The factory's name for each of our options that it calls otherwise. `--rename` sets it."""
    _in_mode = True
    _signature: tuple[Any, dict[str, inspect.Parameter]] | None = None

    def __init__(self, factory: Callable[..., Any] | None = None) -> None:
        self.factory = factory or type(self).factory

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def supported(self) -> dict[str, tuple[str, ...]]:
        """For each kind of dataset that it can load, the options that it takes."""
        return {"map": self.options_in_signature()}

    def build(self, dataset: Any, options: dict[str, Any]) -> Any:
        """A new loader. `options` has supported names, and those of `--option`."""
        given = {**self.required_options(), **options}
        keywords = {self.renames.get(name, name): value for name, value in given.items()}
        if "dataset" in self.renames:
            return self.factory(**{self.renames["dataset"]: dataset}, **keywords)
        return self.factory(dataset, **keywords)

    def worker_info(self) -> tuple[int, int]:
        """The calling worker's number and how many there are, for an iterable dataset."""
        return 0, 1

    def draw(self) -> float | None:
        """A number from the framework's own global generator, if its workers reseed that."""
        return None

    def seed_framework(self, seed: int) -> None:
        """Override this if the framework promises that a global seed fixes the shuffled order."""

    def make_generator(self, seed: int) -> Any:
        """What the loader takes as its `generator`, if it has that parameter."""
        import numpy

        return numpy.random.default_rng(seed)

    def as_tensor(self, array: Any) -> Any:
        """The array as a tensor of the framework. Unless this is overridden, none is tried."""
        raise NotImplementedError

    def transform(self, array: Any) -> Any:
        """A step of each read that fails once the execution mode has been left."""
        if not self._in_mode:
            raise RuntimeError("the transform ran after an exit hook had left its execution mode")
        return array

    def leave_mode(self) -> None:
        """The exit hook that is registered just before the loader is built."""
        self._in_mode = False

    def accepts(self, name: str) -> bool:
        """Whether the factory has this parameter, or `**kwargs`."""
        parameters = self._parameters()
        takes_any = not parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        return takes_any or name in parameters

    def options_in_signature(self) -> tuple[str, ...]:
        parameters = self._parameters()
        named = [name for name in options_that("plain") if name in parameters]
        if all(name in parameters for name in RANK_OPTIONS):
            named += RANK_OPTIONS
        return tuple(dict.fromkeys([*named, *filter(self.accepts, self.forwarded)]))

    def required_options(self) -> dict[str, Any]:
        """The options that cannot be left to their defaults when a scenario does not set them."""
        ours, parameters = values_if_required(), self._parameters()
        return {
            name: ours[name]
            for name, parameter in parameters.items()
            if name in ours and _must_be_given(name, parameter.default, parameters)
        }

    def _parameters(self) -> dict[str, inspect.Parameter]:
        """The factory's, by our names for them."""
        own = self._own_parameters()
        optional = inspect.Parameter("any", inspect.Parameter.KEYWORD_ONLY, default=None)
        renamed = {ours: own.get(theirs, optional) for ours, theirs in self.renames.items()}
        kept = {
            name: parameter for name, parameter in own.items() if name not in self.renames.values()
        }
        return {**kept, **renamed}

    def _own_parameters(self) -> dict[str, inspect.Parameter]:
        """A sweep builds thousands of loaders, and a signature takes longer than most builds."""
        if self._signature is None or self._signature[0] is not self.factory:
            self._signature = self.factory, self._read_signature()
        return self._signature[1]

    def _read_signature(self) -> dict[str, inspect.Parameter]:
        try:
            # In Python 3.7 and 3.8, `Generic.__new__` hides the signature of a subclass.
            if isinstance(self.factory, type) and issubclass(self.factory, Generic):
                return dict(list(inspect.signature(self.factory.__init__).parameters.items())[1:])
            return dict(inspect.signature(self.factory).parameters)
        except (TypeError, ValueError):  # Compiled code may have no signature.
            return {}


def _must_be_given(name: str, default: Any, parameters: Mapping[str, Any]) -> bool:
    """The checks take a switch to be off and a loader to be the only rank, unless told otherwise.

    The other options have no value for "off", and the checks hold whatever their defaults are.
    """
    if default is inspect.Parameter.empty:
        return True
    if name in RANK_OPTIONS:  # None says that there are no ranks.
        return default is not None and all(option in parameters for option in RANK_OPTIONS)
    return values_if_required()[name] is False and default is not False


class BuiltForEachEpoch:
    def __init__(self, first: Iterator[Any], build: Callable[[], Iterator[Any]]) -> None:
        self._unused = [first]
        self._build = build

    def __iter__(self) -> Iterator[Any]:
        loader = self._unused.pop() if self._unused else self._build()
        return iter(loader) if hasattr(loader, "__iter__") else loader


def build_loader(
    adapter: Adapter, dataset: Any, options: dict[str, Any], is_one_shot: bool = False
) -> Any:
    """A generator is good for one epoch, so a factory that returns one is called for each."""
    loader = adapter.build(dataset, options)
    kind = type(loader)
    if is_one_shot or (hasattr(kind, "__next__") and kind.__module__ in ("builtins", "itertools")):
        return BuiltForEachEpoch(loader, lambda: adapter.build(dataset, options))
    if not any(
        hasattr(kind, method) for method in ("__iter__", "__getitem__", "__next__", "__aiter__")
    ):
        raise TypeError(f"the factory returned {kind.__name__}, which is not iterable")
    return loader
