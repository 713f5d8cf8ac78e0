import collections
import functools
import multiprocessing
import queue
from pathlib import Path

import numpy as np
import pytest

from loaderguard.loader import DataLoader, ShardedReader


def read_numbers(path):
    return [int(word) for word in Path(path).read_text().split()]


@pytest.fixture
def reader(tmp_path):
    for shard in range(100):
        (tmp_path / f"{shard}.txt").write_text(" ".join(str(4 * shard + i) for i in range(4)))
    # Each shard costs a request for every place in the queue.
    return functools.partial(ShardedReader, tmp_path / "*.txt", read_numbers, output_queue_size=20)


def test_every_record_once_for_each_epoch(reader):
    records = reader(num_workers=4, epochs_per_read=3, output_queue_size=10)
    assert collections.Counter(records) == dict.fromkeys(range(400), 3)


def test_shards_are_reshuffled_for_each_epoch(reader):
    records = list(reader(epochs_per_read=2, seed=1))
    assert records[:400] != records[400:]
    assert sorted(records[:400]) == sorted(records[400:])


def test_one_worker_and_a_seed_fix_the_order_also_in_a_child(reader):
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: theirs.send(list(reader(seed=7)))
    )
    child.start()
    assert ours.recv() == list(reader(seed=7)) != list(reader(seed=8))
    child.join()


def test_handle_counts_workers_and_records_in_flight(reader):
    read = reader(num_workers=4, output_queue_size=10).read()
    assert (read.num_active_workers, read.num_inflight_items) == (0, 0)
    read.start()
    records = [read.output_queue.get(timeout=60)]
    assert read.num_active_workers == 4
    while read.num_inflight_items == 0:
        records.append(read.output_queue.get())
    for _ in range(400 - len(records)):
        assert read.num_inflight_items <= read.output_queue.maxsize == 10
        records.append(read.output_queue.get(timeout=60))
    with pytest.raises(EOFError):
        read.output_queue.get()
    assert (read.num_active_workers, read.num_inflight_items) == (0, 0)
    read.join()
    assert sorted(records) == list(range(400))
    assert not multiprocessing.active_children()


def test_get_times_out_and_join_does_not_wait_for_the_rest(tmp_path, impatient):
    (tmp_path / "only").touch()
    never = multiprocessing.Semaphore(0)
    read = (
        ShardedReader(tmp_path / "*", lambda _: never.acquire(), multiprocessing_context="fork")
        .read()
        .start()
    )
    with pytest.raises(queue.Empty):
        read.output_queue.get(timeout=0.01)
    read.join()
    assert not multiprocessing.active_children()


def test_batching_on_top_of_a_queue_that_is_longer_than_any_shard(reader):
    records = reader(num_workers=4, output_queue_size=1000)
    assert [len(batch) for batch in DataLoader(records, 32)] == [32] * 12 + [16]


@pytest.mark.slow
def test_process_batcher_on_the_process_reader_loses_nothing(reader, start_method):
    records = reader(num_workers=2, multiprocessing_context=start_method)
    batches = list(DataLoader(records, 32, num_workers=2, multiprocessing_context=start_method))
    assert sorted(np.concatenate(batches)) == list(range(400))


def test_pattern_that_matches_nothing(tmp_path):
    with pytest.raises(FileNotFoundError, match="no shard matches"):
        iter(ShardedReader(tmp_path / "*.none", read_numbers))
