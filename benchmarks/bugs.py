"""What it costs to turn a run's failures into bugs, and how short and steady their scripts are."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import CORES, table

RUNS = 5


def timed_check(arguments, *more):
    """The seconds spent on scenarios and after them, their ratio, and the lines printed."""
    command = [sys.executable, "-m", "loaderguard", "check", arguments.target, *more]
    started = time.monotonic()
    with subprocess.Popen([*command, "--python", arguments.python], stdout=subprocess.PIPE) as run:
        lines = [(line, time.monotonic() - started) for line in run.stdout]
    run_seconds = next(at for line, at in lines if line.startswith(b"Shrinking"))
    after = lines[-1][1] - run_seconds
    return f"{run_seconds:.0f} s", f"{after:.0f} s", f"{after / run_seconds:.2f}", len(lines)


def status_of(python, script):
    return subprocess.run([python, script], capture_output=True).returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("--python", default=sys.executable)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(4 * CORES) as pool:
        modes = {"shrinking": [], "with scripts": ["--out", folder]}
        table(
            ["", "Scenarios", "After that", "Ratio", "Lines printed"],
            ([name, *timed_check(arguments, *flags)] for name, flags in modes.items()),
        )
        scripts = sorted(Path(folder, "bugs").glob("*.py"))
        runs = {
            script: [pool.submit(status_of, arguments.python, script) for _ in range(RUNS)]
            for script in scripts
        }
        lengths = [script.read_text().count("\n") for script in scripts]
        table(
            ["Script", "Lines", "Exit statuses"],
            (
                [script.name, n, [run.result() for run in runs[script]]]
                for script, n in zip(scripts, lengths, strict=True)
            ),
        )
        print(
            f"The median has {statistics.median(lengths):g} lines, and the longest {max(lengths)}."
        )


if __name__ == "__main__":
    main()
