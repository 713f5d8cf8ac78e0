"""What a whole epoch should deliver, worked out from the scenario and the contract alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..core.options import SAMPLERS, Options
from ..scenario import Scenario
from .capabilities import Capabilities


@dataclass(frozen=True)
class Expectation:
    samples: Sequence[int]
    """When an unordered epoch drops its last batch, only their number is known."""
    ordered: bool
    whole: bool
    """False for one rank's share, whose size is the loader's choice."""
    batch_size: int | None
    """None if the target chooses its own."""
    short_batches: int
    """The most batches that may have fewer samples than that."""

    def next_batch(self, delivered: int, size_received: int) -> list[int] | None:
        """None if any samples not yet delivered will do."""
        if not self.ordered:
            return None
        return list(self.samples[delivered : delivered + (self.batch_size or size_received)])

    def batch_mates(self, samples: Collection[int]) -> set[int] | None:
        """Every sample of the batches that these are in. None if the batches are not known."""
        if not self.ordered or self.batch_size is None:
            return None
        size = self.batch_size
        starts = {at - at % size for at, sample in enumerate(self.samples) if sample in samples}
        return {sample for start in starts for sample in self.samples[start : start + size]}


def expectation(scenario: Scenario, capabilities: Capabilities) -> Expectation:
    options, dataset, probe = scenario.options, scenario.dataset, scenario.probe
    shares = probe.worker_shares(dataset, options)
    if options.custom in SAMPLERS:
        shares = [share[::-1] for share in shares]
    short_batches = 0 if options.drop_last else probe.most_short_batches(options)
    if capabilities.contract.skips_failures and dataset.failing:
        shares = [[sample for sample in share if sample not in dataset.failing] for share in shares]
        short_batches += len(dataset.failing)
    shares = [
        [sample for sample in share if sample not in dataset.blank] if dataset.blank else share
        for share in shares
    ]
    if options.drop_last:
        shares = [share[: len(share) - len(share) % options.batch_size] for share in shares]
    sequential = probe.has_an_order and len(shares) == 1 and not options.shuffle
    # A worker that leaves a sample out is one ahead of the others from then on.
    sequential &= not (dataset.blank and options.num_workers > 1)
    takes_size = "batch_size" in capabilities.options_for(scenario) and not dataset.blank
    return Expectation(
        shares[0] if len(shares) == 1 else sorted(sample for share in shares for sample in share),
        ordered=sequential and capabilities.keeps_order(scenario) and options.world_size == 1,
        whole=options.world_size == 1,
        batch_size=options.batch_size if takes_size else None,
        short_batches=short_batches,
    )


def least_full_batch(options: Options) -> int:
    """Loaders differ on whether `batch_size` is for each rank, or for all of them together."""
    return options.batch_size // options.world_size


def slack_of_ranks(scenario: Scenario) -> int:
    """To make the ranks' shares equal, a loader may repeat fewer samples than this."""
    options, probe = scenario.options, scenario.probe
    unit = max(options.batch_size, scenario.dataset.piece_size * probe.needs_workers)
    return options.world_size * unit * probe.most_short_batches(options)


def may_miss(scenario: Scenario) -> int:
    """The most samples that may be on no rank."""
    drops = scenario.options.drop_last or scenario.dataset.splits_by_rank
    return (slack_of_ranks(scenario) - 1) * drops
