"""Process-wide state that a worker process must not share with its parent and siblings.

PyTorch is never imported here. If the program has loaded it, its state is seen to as well: datasets
call it, and after a fork its random stream repeats and its thread pool hangs.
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
    """The global generators, less any that the user has seeded."""

    def __init__(self) -> None:
        self._users: set[str] = set()

    def seed(self, seed: int, batch: int) -> None:
        if "random" not in self._users:
            random.seed(batch << 64 | seed)
        if "numpy" not in self._users:
            np.random.seed([batch & 0xFFFFFFFF, seed >> 32, seed & 0xFFFFFFFF])
        if "torch" not in self._users and (torch := sys.modules.get("torch")):
            # It reads only the low 32 bits; an odd step keeps those distinct from batch to batch.
            torch.default_generator.manual_seed((seed + batch * 0x9E3779B1) % 2**63)

    def leave_to_user(self, initialise: Callable[[], object]) -> None:
        """Call it, and never again seed a generator whose state it changed."""
        before = _states()
        initialise()
        self._users = {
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
