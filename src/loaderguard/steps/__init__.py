"""The steps of a scenario.

Each step is one class. It says when it is possible, what it changes, how it is run and how a
script spells it. The last two are abstract, so mypy objects to a step that lacks either.
"""

from .base import STEP_TYPES, Step
from .base import called_methods as called_methods
from .children import Fork, ResumeElsewhere
from .ended import Reuse
from .ending import Exit
from .examples import Evaluate
from .inspection import Inspect
from .iterator import Break, Finish, Interrupt, Iter, IteratorStep, Next, Reset, TimeOut
from .kept import CompareValues, Edit, EditInChild, Examine
from .loader import (
    Build,
    Close,
    Collect,
    DropLoader,
    Length,
    Load,
    Save,
    SetAside,
    SetDatasetEpoch,
    SetEpoch,
)
from .second_loader import BuildSecond, CloseSecond, DropSecond
from .startup import FailStart, StopStart
from .supervised import (
    AwaitWorkers,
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
from .training import Compute, Crowd, Draw, Seed

__all__ = [
    "STEP_TYPES",
    "AwaitWorkers",
    "Break",
    "Build",
    "BuildSecond",
    "Census",
    "Close",
    "CloseSecond",
    "Collect",
    "CompareValues",
    "Compute",
    "Crowd",
    "Delay",
    "Draw",
    "DropLoader",
    "DropSecond",
    "Edit",
    "EditInChild",
    "Evaluate",
    "Examine",
    "Exit",
    "FailStart",
    "Fill",
    "Finish",
    "Fork",
    "Hold",
    "Inspect",
    "Interrupt",
    "Iter",
    "IteratorStep",
    "KillWorker",
    "Length",
    "Load",
    "Next",
    "Pause",
    "Release",
    "Reset",
    "ResumeElsewhere",
    "Reuse",
    "Save",
    "Seed",
    "SetAside",
    "SetDatasetEpoch",
    "SetEpoch",
    "Signal",
    "Step",
    "StopStart",
    "SupervisorStep",
    "TimeOut",
]
