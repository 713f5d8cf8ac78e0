"""Runs one scenario of each new bug again, with none of the shortcuts that could have caused it.

A skipped wait is wrong if the loader was waiting for something that /proc does not show, such as
a file that another program is about to write. And a fork server may hold an import that behaves
differently in a fork, in a way that the preflight did not show.
"""

import functools
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from ..core.errors import TargetError
from ..findings import Kind, Result, Verdict
from ..judge.occurrences import Occurrence, occurrences_in
from ..run.session import Session
from ..run.supervisor import Mode
from .reproducer import Reproducer, repeat_to_confirm

_MOST_AT_ONCE = 6

_Bug = frozenset[str]


class Confirmations:
    """The runs are made in threads, beside whatever else the caller does. They mostly sleep."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._pool = ThreadPoolExecutor(_MOST_AT_ONCE, "confirmation")
        self._cancelled = threading.Event()
        self._own = threading.local()
        self._sessions = [session.without_shortcuts(self._cancelled)]
        """The first holds the fork server for the others, of which each thread has one."""
        self._starting = threading.Lock()
        self._first: dict[_Bug, tuple[Result, Future[Result]]] = {}

    @property
    def pending(self) -> int:
        return sum(not future.done() for _, future in self._first.values())

    def begin(self, result: Result) -> None:
        """Start to confirm the result, if it is the first of its bug that needs it."""
        if self.needs_confirming(result) and _bug(result) not in self._first:
            self._first[_bug(result)] = result, self._pool.submit(self._confirm, result)

    def settle(self, results: Sequence[Result]) -> list[Result]:
        """Each result itself if it stands, or else the result of a run without shortcuts.

        Where the first scenario of a bug does not stand, all of its scenarios are run again.
        """
        for result in results:
            self.begin(result)
        futures = [
            self._outcome(result) if self.needs_confirming(result) else None for result in results
        ]
        return [f.result() if f else result for f, result in zip(futures, results, strict=True)]

    def needs_confirming(self, result: Result) -> bool:
        return result.verdict is Verdict.FAIL and bool(
            result.skipped or self._session.capabilities.imports
        )

    def _outcome(self, result: Result) -> Future[Result] | None:
        first, future = self._first[_bug(result)]
        if first is result:
            return future
        return None if future.result() is first else self._pool.submit(self._confirm, result)

    def _confirm(self, result: Result) -> Result:
        runs: list[Result] = []

        def shows() -> bool:
            runs.append(self._own_session().judge(result.scenario, result.regression))
            return _kinds(runs[-1]) == _kinds(result)

        try:
            shown, _ = repeat_to_confirm(shows, wants_a_rate=False)
        except TargetError as error:
            reason = f"its failure could not be confirmed: {error}"
            return Result(result.regression, result.scenario, Verdict.INCONCLUSIVE, reason=reason)
        return result if shown else runs[-1]

    def reproduce(self, failure: Occurrence, *, wants_a_rate: bool) -> tuple[int, int]:
        """How often one failure shows without the shortcuts, and in how many runs."""
        try:
            reproducer = Reproducer(failure, self._own_session())
            shows = functools.partial(reproducer.run, failure.result.scenario, Mode.FULL)
            return repeat_to_confirm(shows, wants_a_rate=wants_a_rate)
        except TargetError:
            return 0, 0

    def _own_session(self) -> Session:
        if not hasattr(self._own, "session"):
            with self._starting:
                self._sessions[0].warm_up()
                self._own.session = self._sessions[0].another(self._cancelled)
                self._sessions.append(self._own.session)
        session: Session = self._own.session
        return session

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        self.cancel()
        self._pool.shutdown(cancel_futures=True)
        for session in reversed(self._sessions):
            session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _bug(result: Result) -> _Bug:
    return frozenset(occurrence.keys[0] for occurrence in occurrences_in([result]))


def _kinds(result: Result) -> set[Kind]:
    return {finding.kind for finding in result.findings}
