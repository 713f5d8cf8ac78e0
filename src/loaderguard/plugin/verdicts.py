"""Carries each item's verdict to the end of the run, where it sets the exit status."""

from typing import Any

import pytest

VERDICT = pytest.StashKey[str]()
"""Each item that plays scenarios sets it."""
_REPORTED = "loaderguard_verdict"


def verdict_in(report: pytest.TestReport) -> str | None:
    return getattr(report, _REPORTED, None)


class Verdicts:
    """To pytest, a run is a success even if all was skipped as unsupported or inconclusive."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Any:
        report = yield
        if VERDICT in item.stash:
            setattr(report, _REPORTED, str(item.stash[VERDICT]))  # xdist carries attributes.
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if verdict := verdict_in(report):
            self._seen.add(verdict)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_worker = hasattr(session.config, "workerinput")
        if self._seen and not is_worker and session.exitstatus == pytest.ExitCode.OK:
            from ..findings import Verdict
            from ..judge.status import status_of

            session.exitstatus = status_of(map(Verdict, self._seen))
