"""The last step of every scenario."""

from __future__ import annotations

import os
import signal
import sys
from dataclasses import dataclass, replace
from typing import Any

from ..core.fields import one_of
from .base import Consumer, ScriptContext, State, Step

SCRIPT_STATUS = 7
"""A script that ends early has this status, since 1 and 2 are taken."""


class DeliberateError(Exception):
    """Ends the program for `Exit("raise")`."""


@dataclass(frozen=True)
class Exit(Step):
    """The ending. Whatever no step has dropped is still held in a global."""

    name, text = "exit", "exit by {how}"
    shuts_down = True
    how: str = one_of("return", "raise", "sys.exit", "SIGINT", "SIGTERM", "SIGKILL")
    """SIGINT goes to the whole group, as Ctrl-C does. The other two go to the consumer alone."""

    @property
    def status(self) -> int:
        """The exit status as `subprocess` gives it, which is negative for a signal."""
        if self.how.startswith("SIG"):
            return -signal.Signals[self.how].value
        return {"return": 0, "raise": 1, "sys.exit": 7}[self.how]

    def effect(self, state: State) -> State:
        return replace(state, ended=True)

    def execute(self, consumer: Consumer) -> None:
        if self.how in ("raise", "SIGINT"):
            _print_no_traceback_for(DeliberateError, KeyboardInterrupt)
        if self.how == "raise":
            raise DeliberateError
        if self.how == "sys.exit":
            sys.exit(self.status)
        if self.status < 0:
            (os.killpg if self.how == "SIGINT" else os.kill)(os.getpid(), -self.status)
            consumer.wait_to_be_killed()

    def script(self, context: ScriptContext) -> list[str]:
        if self.how == "return":
            return []
        if self.status > 0:
            return [f"sys.exit({SCRIPT_STATUS})  # Training ends early."]
        if self.how == "SIGINT":
            hook = f"sys.excepthook = lambda *error: sys.exit({SCRIPT_STATUS})"
            return [hook, "os.killpg(0, signal.SIGINT)  # Ctrl-C", "time.sleep(2)"]
        return [f"os.kill(os.getpid(), signal.{self.how})", "time.sleep(2)"]


def _print_no_traceback_for(*own: type[BaseException]) -> None:
    report = sys.excepthook

    def report_others(kind: type[BaseException], *rest: Any) -> None:
        if kind not in own:
            report(kind, *rest)

    sys.excepthook = report_others
