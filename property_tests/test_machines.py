"""Each state machine against --loader, seeded and quick."""

import itertools

import pytest

from loaderguard.plugin.campaign_run import search_in
from loaderguard.property_tests.machine import ScenarioMachine, draw_scenarios
from loaderguard.property_tests.mixture import MACHINES

SCENARIOS = 20


@pytest.mark.loaderguard
@pytest.mark.parametrize("machine", MACHINES)
def test_machine(machine: type[ScenarioMachine], request: pytest.FixtureRequest) -> None:
    search_in(
        request,
        0,
        lambda capabilities, seed: itertools.islice(
            draw_scenarios(machine, capabilities, seed), SCENARIOS
        ),
    )
