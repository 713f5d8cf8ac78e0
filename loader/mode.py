"""A process-wide execution mode that transforms may depend on, as they do in Paddle.

Worker processes take the consumer's mode at the start of each epoch.
"""

import enum


class ExecutionMode(enum.Enum):
    DYNAMIC = "dynamic"
    STATIC = "static"


_mode = ExecutionMode.DYNAMIC


def get_execution_mode() -> ExecutionMode:
    return _mode


def set_execution_mode(mode: ExecutionMode | str) -> None:
    global _mode
    _mode = ExecutionMode(mode)
