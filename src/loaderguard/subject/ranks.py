"""Runs the ranks at the same time, each in a process of its own, as `torchrun` would."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
from typing import Callable

from ..protocol import events
from ..protocol.folder import RANK_VARIABLE, RunFolder


def run_ranks(world_size: int, folder: RunFolder, run: Callable[[int], None]) -> bool:
    """True in each rank once all are done, and False in the parent once all have exited."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    pipes = [os.pipe() for _ in range(world_size)]
    ranks = set()
    for rank in range(world_size):
        pid = os.fork()
        if not pid:
            _become(rank, world_size, port, folder)
            run(rank)
            folder.emit(events.RankEnded())
            _wait_for_the_others(rank, pipes)
            return True
        ranks.add(pid)
    while ranks:
        pid, status = os.wait()
        if pid in ranks:
            ranks.remove(pid)
            if status:
                _end_the_job(status, ranks)
    return False


def has_gloo() -> bool:
    return hasattr(sys.modules.get("torch.distributed"), "ProcessGroupGloo")


def _become(rank: int, world_size: int, port: int, folder: RunFolder) -> None:
    os.environ.update(dict.fromkeys((RANK_VARIABLE, "RANK", "LOCAL_RANK"), str(rank)))
    os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(world_size)))
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), GLOO_SOCKET_IFNAME="lo")
    folder.emit(events.RankStarted(rank))
    if not has_gloo():
        return
    # The ranks meet in a file, because PyTorch's TCP store would listen on every interface.
    store = f"file://{os.path.join(folder.path, 'group')}"
    try:
        sys.modules["torch.distributed"].init_process_group(
            "gloo", init_method=store, rank=rank, world_size=world_size
        )
    except Exception as error:
        folder.emit(events.NoGroup(str(error)[:300]))
        os._exit(2)


def _wait_for_the_others(rank: int, pipes: list[tuple[int, int]]) -> None:
    """A training job would be in its next collective, so one that this rank left out must hang."""
    for _, writer in pipes:
        os.write(writer, b".")
    for _ in pipes:
        os.read(pipes[rank][0], 1)
    distributed = sys.modules.get("torch.distributed")
    if distributed and has_gloo() and distributed.is_initialized():
        distributed.destroy_process_group()


def _end_the_job(status: int, others: set[int]) -> None:
    """Ends the parent in the way that the failed rank ended."""
    for pid in others:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    if os.WIFSIGNALED(status):
        os.kill(os.getpid(), os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))
