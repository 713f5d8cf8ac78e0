"""Runs the ranks at the same time, each in a process of its own, as `torchrun` would."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import signal
import socket
import sys
from typing import Any, Callable, List, Tuple

from ..protocol import events
from ..protocol.folder import RANK_VARIABLE, RunFolder

RANK_FLAG = "--rank"
_Pipes = List[Tuple[int, int]]
_MAIN = os.path.join(os.path.dirname(os.path.abspath(__file__)), "main.py")


def run_ranks(
    world_size: int, folder: RunFolder, run: Callable[[int], None], job: dict[str, Any] | None
) -> bool:
    """True in each rank once all are done, and False in the parent once all have exited.

    With a `job`, each rank is a new interpreter, which is given that.
    """
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    pipes = [os.pipe() for _ in range(world_size)]
    ranks = set()
    for rank in range(world_size):
        pid = os.fork()
        if not pid:
            _become(rank, world_size, port, folder)
            if job is not None:
                _start_an_interpreter(rank, pipes, job)
            run_as_a_rank((rank, pipes), folder, run)
            return True
        ranks.add(pid)
    while ranks:
        pid, status = os.wait()
        if pid in ranks:
            ranks.remove(pid)
            if status:
                _end_the_job(status, ranks)
    return False


def run_as_a_rank(place: tuple[int, _Pipes], folder: RunFolder, run: Callable[[int], None]) -> None:
    rank, pipes = place
    _join_the_group(rank, len(pipes), folder)
    run(rank)
    folder.emit(events.RankEnded())
    _wait_for_the_others(rank, pipes)


def _start_an_interpreter(rank: int, pipes: _Pipes, job: dict[str, Any]) -> None:
    for descriptor in itertools.chain(*pipes):
        os.set_inheritable(descriptor, True)
    os.environ["PYTHONHASHSEED"] = str(rank + 1)  # The seeds differ, but not from run to run.
    own_job = json.dumps({**job, "rank": (rank, pipes)})
    os.execv(sys.executable, [sys.executable, _MAIN, RANK_FLAG, own_job])


def has_gloo() -> bool:
    return hasattr(sys.modules.get("torch.distributed"), "ProcessGroupGloo")


def _become(rank: int, world_size: int, port: int, folder: RunFolder) -> None:
    os.environ.update(dict.fromkeys((RANK_VARIABLE, "RANK", "LOCAL_RANK"), str(rank)))
    os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(world_size)))
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), GLOO_SOCKET_IFNAME="lo")
    folder.emit(events.RankStarted(rank))


def _join_the_group(rank: int, world_size: int, folder: RunFolder) -> None:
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


def _wait_for_the_others(rank: int, pipes: _Pipes) -> None:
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
