import threading

import pytest

from loaderguard.loader import ChunkDataset


class Chunks:
    def __init__(self, *sizes):
        self.sizes = sizes

    def chunk_count(self):
        return len(self.sizes)

    def read_chunk(self, index):
        if self.sizes[index] is None:
            raise OSError("bad chunk")
        return range(100 * index, 100 * index + self.sizes[index])


@pytest.mark.parametrize("preloaders", [1, 3])
def test_batches_span_chunks_and_only_the_last_is_short(preloaders):
    dataset = ChunkDataset(Chunks(12, 0, 3, 22), 5, preloaders=preloaders, cache_size=5)
    for _ in range(2):
        batches = [batch.tolist() for batch in dataset]
        assert [len(batch) for batch in batches] == [5] * 7 + [2]
        assert sorted(n for batch in batches for n in batch) == [
            *range(12),
            *range(200, 203),
            *range(300, 322),
        ]


def test_reset_and_get_batch():
    with ChunkDataset(Chunks(3), 2) as dataset:
        with pytest.raises(RuntimeError, match="reset"):
            dataset.get_batch()
        dataset.reset()
        assert dataset.get_batch().tolist() == [0, 1]
        dataset.reset()
        assert [dataset.get_batch().tolist() for _ in "ab"] == [[0, 1], [2]]
        assert dataset.get_batch() is None


def test_a_failed_chunk_raises_and_the_rest_follows():
    batches = iter(ChunkDataset(Chunks(None, 2), 2))
    with pytest.raises(OSError, match="bad chunk"):
        next(batches)
    assert next(batches).tolist() == [100, 101]


def test_shuffle_reorders_chunks_for_each_epoch():
    dataset = ChunkDataset(Chunks(*[1] * 20), 20, shuffle=True, generator=0)
    first, second = (next(iter(dataset)).tolist() for _ in "ab")
    assert first != second
    assert sorted(first) == sorted(second)


def test_close_stops_blocked_preloaders():
    with ChunkDataset(Chunks(*[20] * 10), 5, preloaders=2, cache_size=10) as dataset:
        batches = iter(dataset)
        next(batches)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("preloader")]
    with pytest.raises(RuntimeError, match="closed"):
        next(batches)


def test_cache_smaller_than_a_batch_is_refused():
    with pytest.raises(ValueError, match="cache_size"):
        ChunkDataset(Chunks(1), 5, cache_size=4)
