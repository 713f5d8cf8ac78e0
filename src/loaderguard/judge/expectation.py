"""What a whole epoch should deliver, worked out from the scenario and the contract alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..scenario import Scenario
from .capabilities import Capabilities


@dataclass(frozen=True)
class Expectation:
    samples: Sequence[int]
    """When a shuffled epoch drops its last batch, only their number is known."""
    ordered: bool
    whole: bool
    """False for one rank's share, whose size is the loader's choice."""
    batch_size: int | None
    """None if the target chooses its own."""

    def next_batch(self, delivered: int, size_received: int) -> list[int] | None:
        """None if any samples not yet delivered will do."""
        if not self.ordered:
            return None
        return list(self.samples[delivered : delivered + (self.batch_size or size_received)])


def expectation(scenario: Scenario, capabilities: Capabilities) -> Expectation:
    options, dataset = scenario.options, scenario.dataset
    shares = scenario.probe.worker_shares(dataset, options)
    if capabilities.contract.skips_failures and dataset.failing:
        shares = [[each for each in share if each not in dataset.failing] for share in shares]
    if options.drop_last:
        shares = [share[: len(share) - len(share) % options.batch_size] for share in shares]
    sequential = scenario.probe.has_an_order and len(shares) == 1 and not options.shuffle
    return Expectation(
        shares[0] if len(shares) == 1 else sorted(sample for share in shares for sample in share),
        ordered=sequential and capabilities.contract.ordered and options.world_size == 1,
        whole=options.world_size == 1,
        batch_size=options.batch_size
        if "batch_size" in capabilities.options_for(scenario)
        else None,
    )
