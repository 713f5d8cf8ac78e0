"""Work in native code, which lets go of the GIL and may use a thread pool."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Container


def native_call(*, in_parallel: bool = False) -> None:
    """Uses the framework that the target has loaded, and imports none."""
    if "torch" in sys.modules:
        if in_parallel:
            sys.modules["torch"].set_num_threads(2)
        sys.modules["torch"].ones(1 << 17).sum()
    elif "numpy" in sys.modules:
        square = sys.modules["numpy"].ones((200, 200))
        square.dot(square)
    else:
        zlib.crc32(bytes(1 << 20))


def source_of_native_call(frameworks: Container[str]) -> str:
    if "torch" in frameworks:
        return "torch.ones(1 << 17).sum()"
    if "numpy" in frameworks:
        return "numpy.ones((200, 200)) @ numpy.ones((200, 200))"
    return "zlib.crc32(bytes(1 << 20))"
