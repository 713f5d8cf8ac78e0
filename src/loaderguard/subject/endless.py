"""How much of an endless stream stands for the rest of an epoch."""

from __future__ import annotations

import time
from typing import Sequence

from ..protocol.samples import MOST_MORE
from ..scenario import Scenario


class Passes:
    def __init__(self, scenario: Scenario) -> None:
        self._length = scenario.dataset.length
        self._missing = set(range(self._length)) - set(scenario.dataset.failing)
        self._taken = 0

    @property
    def are_enough(self) -> bool:
        more = self._taken - 2 * self._length
        return more > (MOST_MORE if self._missing else 0)

    def add(self, samples: Sequence[int]) -> None:
        self._missing.difference_update(samples)
        self._taken += len(samples) or 1
        if self._missing and self._taken > 2 * self._length:
            time.sleep(0.002)  # The worker that has those samples may be waiting for a core.
