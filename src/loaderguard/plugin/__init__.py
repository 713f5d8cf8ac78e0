"""The pytest plugin. It loads in every pytest run, so it imports the harness only on demand."""

import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .options import add_everyday_options, add_unmistakable_option, option
from .verdicts import Verdicts


def pytest_addoption(parser: pytest.Parser) -> None:
    add_unmistakable_option(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    return (yield from add_everyday_options(early_config, parser, args))


def pytest_configure(config: pytest.Config) -> None:
    for name in ("--loader-memory-cap", "--fuzz-seconds"):
        if (value := option(config, name)) is not None and not value > 0:
            raise pytest.UsageError(f"{name} must be more than 0, not {value}")
    config.pluginmanager.register(Verdicts())
    config.addinivalue_line("markers", "loaderguard: runs a scenario against --loader")
    config.addinivalue_line("markers", "loaderguard_campaign: runs only with --fuzz-seconds")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Try a named target before xdist starts its workers, and before any test."""
    if option(session.config, "--loader") is not None:
        from .target_run import TargetRun

        TargetRun.of(session.config)
    is_campaign = option(session.config, "--fuzz-seconds") or option(session.config, "--fuzz-out")
    if is_campaign and not hasattr(session.config, "workerinput"):
        from .campaign_run import CampaignRun

        CampaignRun.of(session.config)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(
    session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
) -> None:
    if paths := option(config, "--loader-regressions"):
        from .items import own_scenarios

        items += own_scenarios(session, paths)
    # A campaign runs only when it is given time, and then alone, so that each worker gets one.
    searches = [item for item in items if item.get_closest_marker("loaderguard_campaign")]
    if searches:
        wanted = bool(option(config, "--fuzz-seconds"))
        items[:] = [item for item in items if (item in searches) == wanted]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """The user must have named the file or its folder, because running it imports its target."""
    if file_path.suffix != ".json" or not any(
        map(parent.session.isinitpath, (file_path, file_path.parent))
    ):
        return None
    from ..files.scenario_file import looks_like_one
    from .items import SavedScenario

    return SavedScenario.from_parent(parent, path=file_path) if looks_like_one(file_path) else None


def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> Any:
    shipped = sys.modules.get("loaderguard.regressions")
    if shipped is None or not module_path.is_relative_to(shipped.__path__[0]):
        return None
    from .items import ShippedRegression

    return ShippedRegression.from_parent(parent, path=module_path)


def pytest_pycollect_makeitem(collector: pytest.Module, name: str, obj: object) -> Any:
    if name == "test_loaderguard_sweeps":
        from .preemption_item import collect_preemptions
        from .sweep_items import collect_sweeps

        return [*collect_sweeps(collector), *collect_preemptions(collector)]
    if type(obj).__module__ != "loaderguard.regression":
        return None
    from .items import collect_scenarios

    return collect_scenarios(collector, obj)
