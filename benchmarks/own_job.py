"""`audit` and `watch` on a correct training job: false alarms, and what `watch` costs.

    python benchmarks/own_job.py [--python EXE] [--times N] [--checkpoint SECONDS]

EXE needs PyTorch. The cost is all the CPU time of `watch`, its start and py-spy included. That is
what its process tree used, less what the job reports for its own.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOB = Path(__file__).parents[1] / "tests/frameworks/jobs/train_on_files.py"
MAKE_FILES = f"import runpy; runpy.run_path({str(JOB)!r})['make_files']('.')"
TIMED = ["bash", "-c", '"$@"; status=$?; times > times; exit $status', "-"]


def cpu_of_children():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def cpu_of_job(folder):
    parts = (timing.rstrip("s").split("m") for timing in Path(folder, "times").read_text().split())
    return sum(60 * float(minutes) + float(seconds) for minutes, seconds in parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--checkpoint", default="10")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": {**os.environ, "IMAGES": folder}, "capture_output": True}
        subprocess.run([arguments.python, "-c", MAKE_FILES], check=True, **options)
        ours = [sys.executable, "-m", "loaderguard"]
        audit = [*ours, "audit", f"{JOB}:make_loader", "--python", arguments.python]
        watch = [*ours, "watch", "--", *TIMED, arguments.python, JOB, arguments.checkpoint]
        for _ in range(arguments.times):
            audited = subprocess.run(audit, **options)
            began, used = time.monotonic(), cpu_of_children()
            watched = subprocess.run(watch, **options)
            seconds, cost = time.monotonic() - began, cpu_of_children() - used - cpu_of_job(folder)
            print(
                f"audit: status {audited.returncode}. watch: status {watched.returncode}, "
                f"{len(watched.stderr)} bytes on stderr, {cost:.2f} s of CPU in {seconds:.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
