"""The program's global random generators. A loader may draw from them, but not reseed them."""

from __future__ import annotations

import random
import sys
from typing import Callable, Dict, List, Tuple

SEED, DRAWN_FIRST, MOST_DRAWN = 20_011, 1000, 60_000
_Generators = Dict[str, Tuple[Callable[[int], object], Callable[[int], List[int]]]]


def _loaded() -> _Generators:
    """How to seed each, and how to draw so many of its raw words."""
    found: _Generators = {
        "random": (random.seed, lambda n: [random.getrandbits(32) for _ in range(n)])
    }
    if "numpy" in sys.modules:
        legacy = sys.modules["numpy"].random
        found["numpy"] = legacy.seed, lambda n: legacy.randint(1 << 32, size=n).tolist()
    if "torch" in sys.modules:
        torch = sys.modules["torch"]
        found["torch"] = (
            torch.manual_seed,
            lambda n: torch.empty(n, dtype=torch.int32).random_().tolist(),
        )
    return found


def seed_all(number: int | None = None) -> None:
    """With no number, each is seeded from the system, as in a new process."""
    for seed, _ in _loaded().values():
        seed(random.SystemRandom().getrandbits(32) if number is None else number)


class SeededGenerators:
    """However much a loader draws, the program's next word is a later one of its own sequence."""

    def __init__(self) -> None:
        self._generators = _loaded()
        self._to_come: dict[str, set[int]] = {}
        for name, (seed, draw) in self._generators.items():
            seed(SEED)
            self._to_come[name] = set(draw(MOST_DRAWN)[DRAWN_FIRST:])
            seed(SEED)
            draw(DRAWN_FIRST)  # To seed again with the same number then shows too.

    def reseeded(self) -> list[str]:
        drawn = {name: draw(2) for name, (_, draw) in self._generators.items()}
        return [name for name, words in drawn.items() if not self._to_come[name].issuperset(words)]
