"""The laws on large jobs, whose records are simulated."""

import numpy as np
import pytest

from loaderguard.files.records import RecordFolder
from loaderguard.judge.audit.job import jobs_of
from loaderguard.judge.audit.summary import summary_of
from loaderguard.judge.audit.verdict import judge_jobs
from loaderguard.protocol import records

LENGTH = 200_000


@pytest.fixture(autouse=True)
def _a_small_budget(monkeypatch):
    monkeypatch.setattr(records, "SAMPLES_KEPT", 2048)


def judged(folder):
    (job,) = jobs_of(RecordFolder(folder).ranks(), is_over=True)
    return job, judge_jobs([job])


@pytest.mark.parametrize(
    ("seed_of", "rules"),
    [
        (lambda rank, epoch: epoch, set()),
        (lambda rank, epoch: 0, {"reshuffle"}),
        (lambda rank, epoch: epoch + rank // 2, {"ranks"}),
    ],
    ids=["healthy", "no-set-epoch", "seeded-by-rank"],
)
def test_a_sample_of_each_epoch_shows_the_fault(seed_of, rules, simulated, tmp_path):
    for rank in range(8):
        epochs = (simulated.share_of(rank, 8, LENGTH, seed_of(rank, n), 512) for n in range(2))
        simulated.write_rank(tmp_path, rank, 8, LENGTH, epochs, workers=2, batch_size=512)
    job, verdict = judged(tmp_path)
    assert {bug.rule for bug in verdict.bugs} == rules
    assert any("1 sample in 128 was recorded" in reason for reason in verdict.unchecked)
    assert summary_of(job.loaders[0]).samples == LENGTH


@pytest.mark.parametrize("is_split", [True, False])
def test_a_long_stream_is_sampled_by_its_digests(is_split, simulated, tmp_path):
    batches = np.arange(LENGTH // 2).reshape(-1, 500).repeat(1 if is_split else 2, axis=0)
    simulated.write_rank(tmp_path, 0, 1, None, [batches], workers=2, is_stream=True)
    job, verdict = judged(tmp_path)
    assert [bug.rule for bug in verdict.bugs] == ([] if is_split else ["repeated"])
    assert sum(len(read.keys) // 16 for read in job.ranks[0].epochs[0].reads) < 4 * 2048


def test_only_the_first_and_last_epochs_stay_and_the_first_short_one(simulated, tmp_path):
    epochs = ([*simulated.share_of(0, 1, 100, n, 10)][: 5 if n == 40 else 10] for n in range(90))
    simulated.write_rank(tmp_path, 0, 1, 100, epochs)
    job, verdict = judged(tmp_path)
    assert [epoch.number for epoch in job.ranks[0].epochs] == [0, 1, 2, 3, 4, 5, 40, 87, 88, 89]
    assert [bug.message for bug in verdict.bugs] == ["epoch 40 of Images is shorter than the first"]
    assert summary_of(job.loaders[0]).batches_by_rank == {"0": 895}


def test_missing_ranks_are_named_and_are_no_gap(simulated, tmp_path):
    for rank in (0, 2, 7):
        epochs = (simulated.share_of(rank, 8, 800, n, 10) for n in range(2))
        simulated.write_rank(tmp_path, rank, 8, 800, epochs)
    _, verdict = judged(tmp_path)
    assert verdict.bugs == []
    assert "there are no records of rank 1, 3-6, of 8 ranks" in verdict.unchecked
