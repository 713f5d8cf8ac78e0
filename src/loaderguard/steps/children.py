"""Steps that run in another process than the consumer's."""

from __future__ import annotations

import gc
import os
import sys
from dataclasses import dataclass, replace

from .base import Consumer, ConsumerStep, ScriptContext, State
from .loader import Save


@dataclass(frozen=True)
class Fork(ConsumerStep):
    """Start a child by fork, as a checkpoint writer would, and wait for it."""

    name, text = "fork", "fork a child that collects garbage and ends"
    starts_epoch = True
    reads: bool = False
    drops: bool = False
    """The child lets go of its copies of the loader and the iterators."""
    raw: bool = False
    """Whether the child comes from `os.fork()`, and so runs exit hooks, unlike a `Process`."""
    leaves: bool = False
    """The child takes two batches from a new loader, and ends with that iterator still held."""

    def __str__(self) -> str:
        doing = {
            "reads an epoch from a new loader": self.reads,
            "leaves a new loader's epoch unfinished": self.leaves,
            "drops its copy of the iterator": self.drops,
            "exits as a program does": self.raw,
        }
        does = " and ".join(filter(doing.__getitem__, doing))
        return f"fork a child that {does}" if does else self.text

    def perform(self, consumer: Consumer) -> None:
        status = self._fork(consumer) if self.raw else self._start_a_process(consumer)
        if status:
            raise ChildProcessError(f"the forked child ended with status {status}")

    def _fork(self, consumer: Consumer) -> int:
        pid = os.fork()
        if not pid:
            consumer.attempt(self._in_child)
            sys.exit(0)
        status = os.waitpid(pid, 0)[1]
        return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)

    def _start_a_process(self, consumer: Consumer) -> int | None:
        # The import registers an exit hook, so a scenario without this step must not make it.
        import multiprocessing

        child = multiprocessing.get_context("fork").Process(
            target=consumer.attempt, args=(self._in_child,)
        )
        child.start()
        child.join()
        return child.exitcode

    def _in_child(self, consumer: Consumer) -> None:
        if self.reads:
            consumer.read_a_new_loader()
        if self.leaves:
            consumer.leave_a_new_loader()
        if self.drops:
            consumer.loader, consumer.second_loader, consumer.iterators = None, None, {}
        gc.collect()

    def script(self, context: ScriptContext) -> list[str]:
        read = [f"for batch in {context.first_build}:", "    pass"] if self.reads else []
        drop = ["globals().update(loader=None, iterator=None)"] if self.drops else []
        leaving = [f"kept.append(iter({context.first_build}))", *["next(kept[-1], None)"] * 2]
        leave = leaving if self.leaves else []
        lines = [*(context.each_batch or read), *leave, *drop, "gc.collect()"]
        body = [f"    {line}" for line in lines]
        failed = '    sys.exit("BUG: the forked child failed")'
        if self.raw:
            wait = ["if os.waitpid(forked, 0)[1]:", failed]
            return ["forked = os.fork()", "if not forked:", *body, "    sys.exit()", *wait]
        return [
            "def in_the_child():",
            *body,
            'forked = multiprocessing.get_context("fork").Process(target=in_the_child)',
            "forked.start()",
            "forked.join()",
            "if forked.exitcode:",
            failed,
        ]


class ResumeElsewhere(ConsumerStep):
    """The process was forked before the first build, so it shares only the state with this one."""

    name = "resume-elsewhere"
    text = "in a new process, load the saved state and finish its epoch"
    calls, starts_epoch = Save.calls, True

    def objection(self, state: State) -> str | None:
        is_ready = state.saved and not state.resumed_elsewhere
        return None if is_ready else "no state has been saved, or the new process has been used"

    def effect(self, state: State) -> State:
        return replace(state, resumed_elsewhere=True)

    def perform(self, consumer: Consumer) -> None:
        consumer.resume_elsewhere()

    @staticmethod
    def script_of_the_process(build: str) -> list[str]:
        """Lines that come before all steps."""
        return [
            "def resume(pipe):",
            "    state = pickle.loads(pipe.recv())",
            f"    loader = {build}",
            "    loader.load_state_dict(state)",
            "    pipe.send(pickle.dumps(list(loader)))",
            "ours, theirs = multiprocessing.Pipe()",
            'multiprocessing.get_context("fork").Process(target=resume, args=[theirs]).start()',
            "theirs.close()",
        ]

    def script(self, context: ScriptContext) -> list[str]:
        body = (f"    {line}" for line in context.each_batch or ["pass"])
        return ["ours.send(state)", "for batch in pickle.loads(ours.recv()):", *body]
