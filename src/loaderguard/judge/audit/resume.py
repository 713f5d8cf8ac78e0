"""Between runs: does a resumed job go on where its checkpoint left the data?"""

from collections.abc import Iterator, Sequence

from ...core.wording import counted
from ...findings import Rule
from .epochs import LEAST_SHUFFLED
from .job import Epoch, Job
from .outcomes import Note, Outcome, Unchecked, about, bug_if, fault
from .position import Position, identities, order_of

_LEAST_UPDATES = 8
_MANY = 1000
_SKIP_THEM = (
    "Save the epoch and the number of batches done with the checkpoint. On a resume, restore the "
    "order of that epoch and skip so many batches. torchdata's StatefulDataLoader and "
    "loaderguard.loader.torch.DataLoader do that through state_dict()."
)


def resumed(job: Job, positions: Sequence[Position]) -> Iterator[Outcome]:
    """Loaders are matched by their datasets' names and their order, as the lines may have moved."""
    unused, is_compared = list(positions), False
    for share in (share for loader in job.loaders for share in loader.shares if share.training):
        epoch = share.training[0]
        same = (
            p for p in unused if (p.dataset, p.rank) == (epoch.setup.dataset, share.rank.number)
        )
        if (old := next(same, None)) is not None:
            unused.remove(old)
            is_compared = True
            if job.is_over or epoch.progress.is_closed or epoch.progress.updates > _LEAST_UPDATES:
                yield from _compared(epoch, old)
    if job.is_over and not is_compared:
        yield Unchecked("the resume: no loader was trained on in both runs")


def _compared(epoch: Epoch, old: Position) -> Iterator[Outcome]:
    setup, progress = epoch.setup, epoch.progress
    if not old.field_names and old.base_length != setup.base_length:
        yield Unchecked(f"the resume: {setup.dataset} has another length than in the run before")
        return
    # A job may take batches and throw them away, to get back to its place.
    skipped = max(0, progress.first_update - 1 - old.lookahead)
    order = order_of(epoch, old.field_names)
    saved = old.saves[-1] if old.saves else old.done
    if epoch.is_shuffled and len({*order}) >= LEAST_SHUFFLED and order in old.orders:
        yield fault(
            Rule.RESUME,
            epoch,
            f"the resumed run reads {setup.dataset} in the order of an epoch that was done already",
            "the order of the epoch in which it resumes",
            "that of an epoch before the checkpoint",
            "Save the number of the next epoch with the checkpoint. On a resume, pass it to the "
            "sampler's set_epoch, or seed each epoch's shuffle from its number.",
        )
    elif saved and not (old.is_complete and saved == old.done) and not setup.sampling.replaces:
        yield from _against_the_last_epoch(epoch, old, saved, skipped)


def _against_the_last_epoch(
    epoch: Epoch, old: Position, saved: int, skipped: int
) -> Iterator[Outcome]:
    setup, size = epoch.setup, epoch.setup.batch_size
    new = epoch.samples.where(batch >= skipped for batch in epoch.samples.batches)
    batch_of = dict(zip(old.samples, old.batches, strict=True))
    again = [batch_of[x] for x in dict.fromkeys(identities(new, old.field_names)) if x in batch_of]
    replayed, is_in_order = sum(batch < saved for batch in again), again == sorted(again)
    # The job may have gone back to an earlier checkpoint than its last.
    by_chance = 2 if old.field_names and len(batch_of) > _MANY else 0  # Two digests may coincide.
    if replayed > by_chance and not (is_in_order and min(again) in old.saves):
        before = about(sum(batch < saved for batch in old.batches), old.level)
        finding = fault(
            Rule.RESUME,
            epoch,
            f"the resumed run trains again on samples of {setup.dataset} that its checkpoint had "
            "done",
            f"the rest of the epoch, after its first {counted(saved, 'batch')}",
            f"{about(replayed, max(old.level, new.level))} of the {before} samples before the "
            "checkpoint come again" + (f", from batch {min(again)} on" if is_in_order else ""),
            _SKIP_THEM,
        )
        whole = (setup.batches or 0) * (size or 0)
        # A job may give up the rest of an epoch on purpose, and begin a newly shuffled one.
        is_a_new_epoch = not (skipped or is_in_order) and whole >= (old.epoch_size or whole + 1)
        # A checkpoint that we did not see may have been from the epoch's start.
        yield bug_if(not is_a_new_epoch and (old.saves or old.is_first_epoch), finding)
    elif epoch.is_complete and old.epoch_size and size:
        left, delivered = old.epoch_size - saved * size, epoch.sample_count - skipped * size
        may_be_dropped = size - 1 if setup.drop_last or setup.sampling.shares else 0
        if left - delivered > may_be_dropped:
            finding = fault(
                Rule.RESUME,
                epoch,
                f"the resumed run skips samples of {setup.dataset} that were never trained on",
                f"the {left:,} samples that were left of the epoch",
                f"{delivered:,}",
                _SKIP_THEM,
                subject=f"{setup.dataset}, skipped",
            )
            yield finding if delivered else Note(finding)
