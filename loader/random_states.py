"""The states of random generators as plain data, which JSON and `torch.load` both accept.

Only the PyTorch-compatible class uses this module, so PyTorch is always loaded by then.
"""

import contextlib
import copy
import ctypes
import random
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

States = dict[str, Any]
"""By the generator's name."""
GLOBAL_NAMES = ("random", "numpy", "torch")
_MT19937_BYTES = 625 * 4
"""A Mersenne Twister's state is 624 words and a position."""


class Generators:
    """The three global generators, and any named `torch.Generator`s."""

    def __init__(self, own: Mapping[str, Any] | None = None) -> None:
        self._torch = {"torch": sys.modules["torch"].default_generator, **(own or {})}

    def get(self) -> States:
        states = {
            name: _to_plain(generator.get_state().numpy())
            for name, generator in self._torch.items()
        }
        numpy_state = _to_plain(np.random.get_state(legacy=False))
        return {"random": random.getstate(), "numpy": numpy_state, **states}

    def get_own(self) -> States:
        return {name: state for name, state in self.get().items() if name not in GLOBAL_NAMES}

    def changed_since(self, before: States) -> States:
        """The part of `before` that a replay needs: what has changed, and every named generator."""
        now = self.get()
        return {
            name: state
            for name, state in before.items()
            if name not in GLOBAL_NAMES or state != now[name]
        }

    def set(self, states: States) -> None:
        self._set(states, random, np.random, self._torch)

    def check(self, states: States) -> None:
        """Raise if `set` would, but change nothing."""
        scratch = {
            name: type(generator)(generator.device) for name, generator in self._torch.items()
        }
        bits = copy.deepcopy(_global_bits())
        self._set(states, random.Random(), np.random.RandomState(bits), scratch)

    @staticmethod
    def _set(states: States, python: Any, numpy: Any, torch: Mapping[str, Any]) -> None:
        for name, state in states.items():
            if name == "random":
                python.setstate((state[0], tuple(state[1]), state[2]))
            elif name == "numpy":
                numpy.set_state(_from_plain(state))
            else:
                torch[name].set_state(sys.modules["torch"].from_numpy(_from_plain(state)))

    @contextlib.contextmanager
    def globals_preserved(self) -> Iterator[None]:
        before = self.get()
        try:
            yield
        finally:
            self.set({name: before[name] for name in GLOBAL_NAMES})


def _global_bits() -> Any:
    return np.random.get_bit_generator()  # type: ignore[attr-defined]


def _to_plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.str, "hex": value.tobytes().hex()}
    if isinstance(value, dict):
        return {key: _to_plain(part) for key, part in value.items()}
    return value


def _from_plain(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "hex" in value:
        return np.frombuffer(bytearray.fromhex(value["hex"]), value["dtype"])
    return {key: _from_plain(part) for key, part in value.items()}


class ChangeTracker:
    """Tells which of a worker's global generators have been drawn from since the last look."""

    def __init__(self) -> None:
        self._generators = Generators()
        self._initial = self._generators.get()
        self._marks = self._read_marks()
        self._has_spare_normal = False

    def restore(self, changes: States) -> None:
        """Go back to the states at construction, with `changes` applied."""
        states = self._initial | changes
        self._generators.set(states)
        self._marks = self._read_marks()
        self._has_spare_normal = bool(states["numpy"]["has_gauss"])

    def changes(self) -> States:
        marks, before = self._read_marks(), self._marks
        self._marks = marks
        changed: States = {}
        if marks.python != before.python:
            changed["random"] = marks.python
        if marks.torch != before.torch:
            changed["torch"] = _to_plain(np.frombuffer(marks.torch, np.uint8))
        # numpy draws normals in pairs, and handing out the spare one does not advance its bits.
        if marks.numpy is None or marks.numpy != before.numpy or self._has_spare_normal:
            changed["numpy"] = _to_plain(np.random.get_state(legacy=False))
            self._has_spare_normal = bool(changed["numpy"]["has_gauss"])
        return changed

    def _read_marks(self) -> "_Marks":
        bits = _global_bits()
        # `np.random.get_state` can take as long as a small batch, so the raw state is compared.
        is_usual = type(bits) is np.random.MT19937
        raw = ctypes.string_at(bits.ctypes.state_address, _MT19937_BYTES) if is_usual else None
        torch_state = sys.modules["torch"].default_generator.get_state().numpy().tobytes()
        return _Marks(random.getstate(), raw, torch_state)


class _Marks(NamedTuple):
    python: Any
    numpy: bytes | None
    torch: bytes
