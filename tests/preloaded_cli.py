"""Runs `loaderguard` in forks of a process that has imported it, which halves a short command.

Each line of input is a JSON list of the working folder, the two output files and the arguments.
The answer is a line with the command's exit status.
"""

import gc
import importlib
import json
import os
import sys

from loaderguard.cli import main
from loaderguard.regression import catalogue

for command in ("audit", "check", "compare", "fuzz", "init", "listing", "replay", "report"):
    importlib.import_module(f"loaderguard.cli.{command}")
catalogue()
gc.freeze()

for line in sys.stdin:
    folder, out, err, *sys.argv[1:] = json.loads(line)
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    os.chdir(folder)
    for number, path in enumerate([os.devnull, out, err]):
        with open(path, "w" if number else "r") as file:
            os.dup2(file.fileno(), number)
    sys.exit(main())
