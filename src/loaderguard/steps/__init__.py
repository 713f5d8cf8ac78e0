"""The steps of a scenario.

Each step is one class. It says when it is possible, what it changes, how it is played and how a
script spells it. The last two are abstract, so mypy objects to a step that lacks either.
"""

from .base import STEP_TYPES, Step
from .base import called_methods as called_methods
from .ending import Exit
from .inspection import Inspect
from .iterator import Break, Finish, Interrupt, Iter, IteratorStep, Next, Reset
from .loader import Build, Close, Collect, DropLoader, Fork, Load, Save, SetEpoch
from .startup import StopStart
from .supervised import (
    Census,
    Delay,
    Fill,
    Hold,
    KillWorker,
    Pause,
    Release,
    Signal,
    SupervisorStep,
)

__all__ = [
    "STEP_TYPES",
    "Break",
    "Build",
    "Census",
    "Close",
    "Collect",
    "Delay",
    "DropLoader",
    "Exit",
    "Fill",
    "Finish",
    "Fork",
    "Hold",
    "Inspect",
    "Interrupt",
    "Iter",
    "IteratorStep",
    "KillWorker",
    "Load",
    "Next",
    "Pause",
    "Release",
    "Reset",
    "Save",
    "SetEpoch",
    "Signal",
    "Step",
    "StopStart",
    "SupervisorStep",
]
