"""A process that is forked before any loader exists, and waits for a saved state."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Callable

from ..protocol.folder import RunFolder
from .generators import seed_all


class Elsewhere:
    """A process to resume in. Unlike a truly new one, it shares the consumer's `hash()` seed."""

    def __init__(self, folder: RunFolder, resume: Callable[[bytes], None]) -> None:
        self._state = Path(folder.path, "state")
        reader, self._writer = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            os.close(self._writer)
            if os.read(reader, 1):
                seed_all()
                resume(self._state.read_bytes())
            sys.exit(0)
        os.close(reader)

    def resume(self, state: bytes) -> None:
        self._state.write_bytes(state)
        os.write(self._writer, b".")
        if os.waitpid(self._pid, 0)[1]:
            raise ChildProcessError("the process that resumed did not end well")
