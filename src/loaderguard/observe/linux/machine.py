"""What the machine has to offer."""

import math
import os
import resource
import shutil
from pathlib import Path

from ...linux import SHARED_MEMORY, read


def usable_cores(root: Path = Path("/")) -> int:
    """A container sees every core of its host, and may be allowed only a share of one."""
    quotas: list[float] = []
    for line in read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            # Inside a container the path may be the host's, and its own group is the mount point.
            mount = root / "sys/fs/cgroup" / controllers
            quotas += (_quota(mount / folder.relative_to("/")) for folder in _with_parents(group))
    return max(1, math.ceil(min([len(os.sched_getaffinity(0)), *quotas])))


def _with_parents(group: str) -> list[Path]:
    return [Path(group), *Path(group).parents]


def _quota(group: Path) -> float:
    """In cores, from cgroup version 2 or version 1."""
    words = read(f"{group}/cpu.max") or " ".join(
        read(f"{group}/cpu.cfs_{name}_us") for name in ("quota", "period")
    )
    allowed, period = [*words.split(), "", ""][:2]
    return int(allowed) / int(period) if allowed.isdigit() and period.isdigit() else math.inf


def shared_memory_bytes() -> int:
    return shutil.disk_usage(SHARED_MEMORY).total


def descriptor_limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
