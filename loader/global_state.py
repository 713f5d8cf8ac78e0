"""Process-wide state that a worker process must not share with its parent and siblings.

PyTorch is never imported here. If the program has loaded it, its state is reset too, because after
a fork its random stream repeats and its thread pool hangs.
"""

import pickle
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def use_one_thread() -> None:
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


def is_torch_generator(generator: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(generator, torch.Generator)


def is_newly_seeded(generator: Any) -> bool:
    """Whether nothing has drawn from a `torch.Generator` since it was seeded."""
    unused = type(generator)(generator.device).manual_seed(generator.initial_seed())
    return bool(unused.get_state().equal(generator.get_state()))


def draw_seed(generator: Any) -> int:
    """Advance a `torch.Generator`. A newly seeded one gives its seed, and any other a draw."""
    torch, is_new = sys.modules["torch"], is_newly_seeded(generator)
    drawn = torch.empty((), dtype=torch.int64, device=generator.device).random_(generator=generator)
    return int(generator.initial_seed() if is_new else drawn)


class RandomStreams:
    """Seeds the global generators, except those that the user has seeded."""

    def __init__(self) -> None:
        self._seeded_by_user: set[str] = set()

    def seed(self, seed: int, batch: int) -> None:
        if "random" not in self._seeded_by_user:
            random.seed(batch << 64 | seed)
        if "numpy" not in self._seeded_by_user:
            np.random.seed([batch & 0xFFFFFFFF, seed >> 32, seed & 0xFFFFFFFF])
        if "torch" not in self._seeded_by_user and (torch := sys.modules.get("torch")):
            # PyTorch reads only the low 32 bits. An odd step keeps them distinct between batches.
            torch.default_generator.manual_seed((seed + batch * 0x9E3779B1) % 2**63)

    def run_user_init(self, initialise: Callable[[], object]) -> None:
        """Call `initialise`, and stop seeding any generator whose state it changed."""
        before = _states()
        initialise()
        self._seeded_by_user = {
            name for name, state in _states().items() if before.get(name, state) != state
        }


def _states() -> dict[str, object]:
    states: dict[str, object] = {
        "random": random.getstate(),
        "numpy": pickle.dumps(np.random.get_state()),
    }
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state().tolist()
    return states
