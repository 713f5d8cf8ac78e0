"""A campaign, with --fuzz-seconds: one seeded search for each pytest-xdist worker."""

import pytest

from loaderguard.plugin.campaign_run import search_in
from loaderguard.property_tests.mixture import draw_from_all


def _searches(config: pytest.Config) -> int:
    return int(getattr(config, "workerinput", {}).get("workercount", 1))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    metafunc.parametrize("number", range(_searches(metafunc.config)))


@pytest.mark.loaderguard_campaign
@pytest.mark.timeout(0)
def test_search(number: int, request: pytest.FixtureRequest) -> None:
    search_in(request, number, draw_from_all, _searches(request.config))
