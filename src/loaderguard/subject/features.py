"""What a target says that it takes, and what the framework that it is like would take."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Iterator

from ..adapter import Adapter
from ..contract import Contract
from ..core.errors import TargetError, suggestion
from ..core.literals import is_literal
from ..core.options import MOST_PRESETS, options_that
from ..datasets import dataset_kinds
from ..protocol.events import ANY_KEYWORD, REQUIRED, Loaded
from ..steps import called_methods
from ..steps.base import has_method
from ..targets import Target
from . import examples, loading
from .plain import framework_for_streams
from .ranks import has_gloo


def describe_target(adapter: Adapter, target: Target, supported: dict[str, list[str]]) -> Loaded:
    base = None if target.like or target.is_built_in else loading.base_of(adapter.factory)
    is_own = not type(adapter).__module__.startswith("loaderguard.")
    return Loaded(
        supported,
        own_adapter=is_own,
        contract=asdict(adapter.contract),
        frameworks=loading.framework_versions(),
        not_installed=loading.not_installed(),
        has_tensors=type(adapter).as_tensor is not Adapter.as_tensor,
        base=base.name if base and not is_own else None,
        parameters=parameters_of(adapter),
        inheritable=inheritable(adapter, supported),
        framework_for_streams=framework_for_streams(),
        has_gloo=has_gloo(),
        has_global_seed=has_global_seed(adapter),
        dependencies=loading.dependency_versions(),
        examples=examples.framework_of(adapter),
        presets=presets_of(adapter),
    )


def presets_of(adapter: Adapter) -> list[dict[str, str]]:
    """Each value is given as a Python literal."""
    name, presets = type(adapter).__name__, adapter.presets
    are_valid = isinstance(presets, (list, tuple)) and all(
        isinstance(preset, Mapping) and all(is_literal(ascii(value)) for value in preset.values())
        for preset in presets
    )
    if not are_valid or len(presets) > MOST_PRESETS:
        raise TargetError(
            f"{name}.presets must list at most {MOST_PRESETS} dicts of keywords with literal "
            f"values, such as [{{'fast': True}}], not {presets!r:.100}"
        )
    return [{key: ascii(value) for key, value in preset.items()} for preset in presets]


def supported_by(adapter: Adapter, target: Target) -> dict[str, list[str]]:
    """To name one of our options with `--option` is to say that a `**kwargs` takes it."""
    name, supported, kinds = type(adapter).__name__, adapter.supported(), dataset_kinds()
    if not isinstance(adapter.contract, Contract):
        raise TargetError(f"{name}.contract must be a loaderguard.Contract")
    if not isinstance(supported, dict) or not all(
        kind in kinds
        and isinstance(options, (tuple, list))
        and all(isinstance(option, str) for option in options)
        for kind, options in supported.items()
    ):
        raise TargetError(
            f"{name}.supported() must give a tuple of options for any of {', '.join(kinds)}, "
            f"such as {{'map': ('batch_size',)}}, not {supported!r:.100}"
        )
    listed = {option for options in supported.values() for option in options}
    named = [name for name in options_that("plain") if name in target.overrides.options]
    more = [name for name in named if name not in listed and adapter.accepts(name)]
    taken = set(named).intersection(options_that("on_demand"))
    return {
        kind: [name for name in (*options, *more) if name not in taken]
        for kind, options in supported.items()
    }


def has_global_seed(adapter: Adapter) -> bool:
    """A loader with a seed of its own need not follow its framework's."""
    has_one = type(adapter).seed_framework is not Adapter.seed_framework
    return has_one and not {"seed", adapter.renames.get("seed")} & set(parameters_of(adapter))


def parameters_of(adapter: Adapter) -> dict[str, str]:
    """The factory's keywords, with the type of each default. A `**kwargs` adds those behind it."""
    found: dict[str, str] = {}
    for function in _signatures_of(adapter):
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):  # Compiled code may have no signature.
            return {**found, ANY_KEYWORD: ANY_KEYWORD}
        for parameter in parameters:
            by_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if by_keyword and parameter.name != "self":
                is_required = parameter.default is parameter.empty and ANY_KEYWORD not in found
                default = REQUIRED if is_required else type(parameter.default).__name__
                found.setdefault(parameter.name, default)
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            return found
        found[ANY_KEYWORD] = ANY_KEYWORD
    return found


def _signatures_of(adapter: Adapter) -> Iterator[Any]:
    """The factory first, and then what it would pass its other keywords on to."""
    for factory in (adapter.factory, type(adapter).factory):
        own = [vars(base).get("__init__") for base in getattr(factory, "__mro__", ())[:-1]]
        yield from list(filter(None, own)) or [factory]


def check_names(adapter: Adapter, target: Target, supported: dict[str, list[str]]) -> None:
    """Refuse an `--option` or a `--rename` that the factory cannot take."""
    parameters, overrides = parameters_of(adapter), target.overrides
    if overrides.renames and adapter.factory is None:
        raise TargetError(f"--rename: {target.name} is an adapter, which names its own arguments")
    pins = overrides.pins(supported)
    own = {name: values for name, values in overrides.options.items() if name not in pins}
    for flag, names in (("--rename", overrides.renames.values()), ("--option", own)):
        for name in names:
            if name not in parameters and ANY_KEYWORD not in parameters:
                near = suggestion(name, parameters)
                raise TargetError(f"{flag}: {target.name} has no parameter {name!r}.{near}")
    for name, values in own.items():
        for text in (value.strip("'") for value in values if value in ("'true'", "'false'")):
            if parameters.get(name) == "bool":
                raise TargetError(
                    f"--option: {name} would get the text {text!r}. Did you mean {text.title()}?"
                )
    for ours, theirs in overrides.renames.items():
        if theirs in own:
            raise TargetError(f"--option: {theirs} is our {ours} now, so pin it by that name")


def inheritable(adapter: Adapter, supported: dict[str, list[str]]) -> list[str]:
    """The kinds, options and methods of the adapter's own factory, if the user's replaces that."""
    bare = type(adapter).factory
    if bare is None or adapter.factory is bare:
        return []
    options = [type(adapter)().supported().get(kind, ()) for kind in supported]
    methods = [method for method in called_methods() if has_method(bare, method)]
    return [*supported, *(name for names in options for name in names), *methods]
