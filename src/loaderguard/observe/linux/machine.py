"""What the machine has to offer."""

import os
import shutil

from ...subject.linux import SHARED_MEMORY


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def shared_memory_bytes() -> int:
    return shutil.disk_usage(SHARED_MEMORY).total
