"""Process-wide state that a worker process must not share with its parent and siblings.

PyTorch is never imported here. If the program has loaded it, its state is reset too, because after
a fork its random stream repeats and its thread pool hangs.
"""

import pickle
import random
import sys
from collections.abc import Callable

import numpy as np


def use_one_thread() -> None:
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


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
