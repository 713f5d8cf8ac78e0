"""The pytest plugin. It loads in every pytest run, so it imports the harness only on demand."""

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .guard import Guard


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("loaderguard")
    group.addoption("--loader", metavar="TARGET", help="the loader to check (default: reference)")
    group.addoption(
        "--loader-like", metavar="NAME", help="use this built-in target's arguments and contract"
    )
    group.addoption("--loader-python", metavar="EXE", help="the interpreter that runs the loader")
    group.addoption(
        "--loader-fresh", action="store_true", help="a new interpreter for each scenario"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "loaderguard: plays a scenario against --loader")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Try a named target before xdist starts its workers, and before any test."""
    if session.config.getoption("loader") is not None:
        from .pytest_run import TargetRun

        TargetRun.of(session.config)


def pytest_pycollect_makeitem(collector: pytest.Module, name: str, obj: object) -> Any:
    if type(obj).__module__ != "loaderguard.regression":
        return None
    from .pytest_run import collect_scenarios

    return collect_scenarios(collector, obj)


@pytest.fixture(scope="session")
def loader_guard(pytestconfig: pytest.Config) -> "Guard":
    """Plays scenarios against the target that --loader names."""
    from .pytest_run import TargetRun

    return TargetRun.of(pytestconfig).guard
