"""Which step an event belongs to, while several ranks run theirs at the same time."""

from ..protocol import events
from ..scenario import Scenario


class RankSteps:
    def __init__(self, scenario: Scenario) -> None:
        self._ranks = scenario.ranks
        self._steps: dict[int, int] = {}
        self._ended: set[int] = set()

    def step_of(self, rank: int) -> int:
        return self._steps.get(rank, events.LOADING)

    def follow(self, rank: int, event: events.Event) -> None:
        if isinstance(event, events.StepBegan):
            self._steps[rank] = event.number
        elif isinstance(event, events.RankEnded):
            self._ended.add(rank)

    @property
    def current(self) -> int:
        """The step of the first rank still running, or else the exit. A hang is put there."""
        running = (self.step_of(n) for n in range(len(self._ranks)) if n not in self._ended)
        return min(running, default=self._ranks[-1].stop)
