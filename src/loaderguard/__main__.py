import os
import sys

# `python -m` puts the working folder first, where a queue.py would hide the real one.
if os.path.isdir(sys.path[0]) and os.path.samefile(sys.path[0], ".") and not sys.flags.safe_path:
    del sys.path[0]

from .cli import main

raise SystemExit(main())
