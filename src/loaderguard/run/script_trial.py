"""Runs a script once, to see whether it shows what the harness saw."""

import signal
import subprocess
import tempfile
from pathlib import Path

from ..findings import Result
from ..render.scripts import render_script
from .guard import Guard

_BESIDES_THE_DEADLINE = 35.0


def script_fails(result: Result, guard: Guard) -> bool:
    deadline = guard.capabilities.contract.deadline(result.scenario.options.num_workers)
    with tempfile.TemporaryDirectory(dir=guard.scratch, ignore_cleanup_errors=True) as folder:
        script = Path(folder, "reproduction.py")
        script.write_text(render_script(result, guard.target, guard.capabilities), encoding="utf-8")
        with subprocess.Popen(
            [guard.target.python, script],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            preexec_fn=_receive_signals,
        ) as run:
            try:
                said = run.communicate(timeout=deadline + _BESIDES_THE_DEADLINE)[1]
            except subprocess.TimeoutExpired:
                return False
            finally:
                run.send_signal(signal.SIGINT)  # It is not killed, as it has a child to clean up.
                run.wait()
    return run.returncode == 1 and b"\nBUG: " in said


def _receive_signals() -> None:
    """Our xdist workers have SIGINT and SIGTERM blocked, and a background job ignores SIGINT."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGINT, signal.SIG_DFL)
