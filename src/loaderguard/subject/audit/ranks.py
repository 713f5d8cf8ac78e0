"""Real ranks: an interpreter for each, in a gloo group on the loopback interface."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
from typing import Any, Callable

_QUESTIONS = ("get_rank", "get_world_size", "is_initialized")


def launch(world_size: int) -> int:
    ranks = []
    for rank in range(world_size):
        place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": world_size}
        variables = {**os.environ, **{name: str(value) for name, value in place.items()}}
        ranks.append(subprocess.Popen([sys.executable, *sys.argv, str(rank)], env=variables))
    return max(abs(rank.wait()) for rank in ranks)


def offer_a_group(store: str, rank: int, size: int, asked: Callable[[], None], module: Any) -> None:
    """`module` is `torch.distributed`. The group is made when the user's code first asks for it."""
    if not module.is_available():
        return
    has_a_group = module.is_initialized

    def answer(question: Any, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        is_pytorchs_own = caller.partition(".")[0] in ("torch", "_loaderguard")
        if not is_pytorchs_own or caller == "torch.utils.data.distributed":
            asked()
            if not has_a_group() and question is not has_a_group:
                join()
        return question(*args, **kwargs)

    def join() -> None:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        module.init_process_group("gloo", f"file://{store}", rank=rank, world_size=size)

    for name in _QUESTIONS:
        setattr(module, name, functools.partial(answer, getattr(module, name)))
    if size > 1:
        join()
