"""The random generators that a dataset can draw from: their states, and their seeding."""

from __future__ import annotations

import pickle
import random
import sys
from dataclasses import dataclass
from typing import Any, Callable

from .attributes import walk
from .fingerprints import digest


@dataclass(frozen=True)
class Generator:
    state: Callable[[], Any]
    seed: Callable[[int], object]

    def digest(self) -> str:
        return digest(pickle.dumps(self.state()))


def generators_in(roots: dict[str, Any]) -> dict[str, Generator]:
    """The global ones, and each that the roots hold, by the name of its attribute."""
    found: dict[str, Generator] = {}
    for name, each in walk({**_globals(), **roots}):
        generator = _describe(each)
        if generator is not None:
            # The parts of an object that has no `__dict__` all go by its name.
            found[f"{name} ({len(found)})" if name in found else name] = generator
    return found


def seed_all(generators: dict[str, Generator], seed: int) -> None:
    for each in generators.values():
        each.seed(seed)


def _globals() -> dict[str, Any]:
    """A framework that the user has not imported stays so."""
    found: dict[str, Any] = {"random": random.random.__self__}  # type: ignore[attr-defined]
    if "numpy" in sys.modules:
        found["numpy.random"] = sys.modules["numpy"].random.mtrand._rand
    if hasattr(sys.modules.get("torch"), "default_generator"):
        found["torch's default generator"] = sys.modules["torch"].default_generator
    if hasattr(sys.modules.get("paddle"), "base"):
        core = sys.modules["paddle"].base.core
        found["paddle's default generator"] = core.default_cpu_generator()
    return found


def _describe(it: Any) -> Generator | None:
    kinds = {
        f"{str(each.__module__).partition('.')[0]}.{each.__name__}" for each in type(it).__mro__
    }
    if "random.Random" in kinds and "random.SystemRandom" not in kinds:
        return Generator(lambda: hash(it.getstate()[1]), it.seed)
    if "numpy.RandomState" in kinds:
        return Generator(it.get_state, it.seed)
    if "numpy.Generator" in kinds:
        bits = it.bit_generator
        return Generator(lambda: bits.state, lambda n: setattr(bits, "state", type(bits)(n).state))
    if "torch.Generator" in kinds:
        return Generator(lambda: it.get_state().numpy().tobytes(), it.manual_seed)
    if "paddle.Generator" in kinds:
        # The fourth word is the engine's address.
        return Generator(lambda: str(it.get_state()).split(None, 4)[4:], it.manual_seed)
    return None
