"""Carries each item's verdict to the end of the run, where it sets the exit status."""

from typing import Any

import pytest

from .options import option

VERDICT = pytest.StashKey[str]()
"""Each item that runs scenarios sets this property."""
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

    @pytest.hookimpl(tryfirst=True)  # The JUnit file is written in this hook.
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(session.config, "workerinput"):
            return
        if self._seen and session.exitstatus == pytest.ExitCode.OK:
            from ..findings import Verdict
            from ..judge.status import status_of

            session.exitstatus = status_of(map(Verdict, self._seen))
        is_ours = self._seen or option(session.config, "--loader") is not None
        if is_ours and session.exitstatus and not session.testsfailed:
            _fail_in_junit(session)


def _fail_in_junit(session: pytest.Session) -> None:
    """A CI system that reads only --junitxml must not show a failed run as green."""
    from _pytest.junitxml import xml_key  # pytest has no public way to add a test case.

    if junit := session.config.stash.get(xml_key, None):
        message = (
            f"exit status {int(session.exitstatus)}: the run was interrupted or inconclusive, "
            "checked nothing, or found a feature lost"
        )
        place = ("loaderguard", None, "exit status")
        junit.pytest_runtest_logreport(
            pytest.TestReport("loaderguard::exit status", place, {}, "failed", message, "call")
        )
