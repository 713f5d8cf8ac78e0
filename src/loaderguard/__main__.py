import os
import sys

# `python -m` puts the working folder first, where a queue.py would hide the real one.
if sys.path[0] == os.getcwd() and not sys.flags.safe_path:
    del sys.path[0]

from .cli import main

raise SystemExit(main())
