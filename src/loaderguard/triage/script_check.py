"""Runs a script once, as a user would, to see whether it shows its bug."""

import os
import select
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from ..findings import Kind
from ..render.scripts import Plan, render_script
from ..render.scripts.plan import BUG
from ..run.connection import Cancelled
from ..run.package_links import expose

_BESIDES_THE_DEADLINE = 60.0


def script_shows_its_bug(plan: Plan, cancelled: threading.Event | None = None) -> bool:
    status, printed = run_script(render_script(plan), plan, cancelled or threading.Event())
    last_word = "Timeout (" if plan.finding.kind in (Kind.HANG, Kind.STALL) else BUG
    return status == 1 and (last_word in printed or BUG in printed)


def run_script(text: str, plan: Plan, cancelled: threading.Event) -> tuple[int | None, str]:
    """The script's exit status, or None if it took too long, and the end of its output."""
    seconds = plan.capabilities.contract.deadline(plan.scenario.options.num_workers)
    seconds += _BESIDES_THE_DEADLINE
    folder = Path(tempfile.mkdtemp(prefix="loaderguard-"))  # Its runner removes it.
    (folder / "script").mkdir()
    (script := folder / "script" / "reproduction.py").write_text(text, encoding="utf-8")
    script_runner = expose(folder) / "subject" / "script_runner.py"
    with subprocess.Popen(
        [
            sys.executable,
            "-I",
            "-S",
            script_runner,
            folder,
            str(seconds),
            plan.target.python,
            script,
        ],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as run:
        assert run.stdout is not None
        # Leaving this block hangs up, and the script runner then cleans up, as if we were killed.
        while not select.select([run.stdout], [], [], 0.1)[0]:
            if cancelled.is_set():
                raise Cancelled
        status, _, printed = os.fsdecode(run.stdout.read()).partition("\n")
    return (int(status) if status else None), printed
