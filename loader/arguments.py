"""Argument checks whose errors name the argument."""

import numbers
from typing import Any, TypeAlias

import numpy as np

from .global_state import draw_seed, is_torch_generator

Seed: TypeAlias = np.random.Generator | int | None


def whole_number(name: str, value: Any, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def seconds(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number of seconds, not {value!r}")
    if not 0 <= float(value) < float("inf"):
        raise ValueError(f"{name} must be finite and not negative, not {value}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def function(name: str, value: Any) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be callable, not {value!r}")


def as_generator(generator: Seed, name: str = "generator") -> np.random.Generator:
    """None is seeded from numpy's global state, so that `np.random.seed` repeats a run."""
    if isinstance(generator, np.random.Generator):
        return generator
    if generator is None:
        return np.random.default_rng(np.random.randint(2**63, dtype=np.int64))
    if is_torch_generator(generator):
        return np.random.default_rng(draw_seed(generator))
    if hasattr(generator, "initial_seed"):  # This is another framework's generator.
        return np.random.default_rng(generator.initial_seed())
    return np.random.default_rng(whole_number(name, generator, 0))


def refuse(reason: str, **given: object) -> None:
    """Raise if any of these arguments is in use."""
    if names := [name for name, is_given in given.items() if is_given]:
        raise ValueError(f"{' and '.join(names)} cannot be used {reason}")
