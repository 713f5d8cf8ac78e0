"""Each private name of PyTorch that our class uses still means what our class assumes."""

import ast
import importlib
import multiprocessing
from pathlib import Path

import numpy as np
import pytest

from loaderguard import loader as ours

IN_WORKERS = {"_utils", "_worker_info", "_new_shared"}
OF_THE_LOADER = {
    "_utils",
    "_iterator",
    "_get_iterator",
    "_index_sampler",
    "_auto_collation",
    "_dataset_kind",
    "_IterableDataset_len_called",
    "_DatasetKind",
    "_BaseDataLoaderIter",
    "_SingleProcessDataLoaderIter",
    "_MultiProcessingDataLoaderIter",
}
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def torch_worker(torch):
    return importlib.import_module("loaderguard.loader.torch_worker")


def test_no_other_private_name_is_used(torch):
    data = torch.utils.data
    owners = [torch, torch.Tensor, torch.UntypedStorage, torch.Generator]
    owners += [data, data.dataloader, data._utils.worker, data.DataLoader([])]
    theirs = {name for owner in owners for name in dir(owner)}
    private = {name for name in theirs if name.startswith("_") and not name.endswith("__")}
    private -= {"_loaderguard_thread"}  # An earlier test may have made our class add this one.
    used = {}
    for file in Path(ours.__file__).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        modules = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        names = {part for each in modules for part in each.split(".")}
        for node in nodes:
            if isinstance(node, ast.Attribute):
                is_ours = file.name != "torch.py" and ast.unparse(node).startswith("self.")
                names |= set() if is_ours else {node.attr}
        if names & private:
            used[file.name] = names & private
    assert used.pop("torch_worker.py") == IN_WORKERS
    assert used.pop("torch.py") | used.pop("torch_iterator.py") == OF_THE_LOADER
    assert not used


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("batch_size", [None, 2])
def test_the_iterator_has_the_names_that_common_code_reads(torch, compatible, workers, batch_size):
    def described(module):
        loader = module.DataLoader(range(6), batch_size, num_workers=workers)
        iterator = iter(loader)
        next(iterator)
        names = ["_dataset", "_dataset_kind", "_auto_collation", "_collate_fn", "_drop_last"]
        names += ["_num_workers", "_num_yielded", "_persistent_workers", "_pin_memory", "_timeout"]
        return (
            [getattr(iterator, name) for name in names],
            [base for base in type(iterator).__mro__ if base.__module__.startswith("torch")],
            [(worker.daemon, worker.is_alive()) for worker in getattr(iterator, "_workers", ())],
            (len(iterator), iterator._index_sampler is loader._index_sampler),
            hasattr(iterator, "_shutdown_workers"),
        )

    assert described(compatible) == described(torch.utils.data)


def test_a_program_may_end_the_workers_itself(compatible):
    loader = compatible.DataLoader(range(9), num_workers=2, persistent_workers=True)
    assert iter(loader) is loader._iterator
    first, second = loader._iterator._workers
    first.terminate()
    first.join()
    loader._iterator._shutdown_workers()
    assert second.exitcode == 0
    with pytest.raises(RuntimeError, match="_shutdown_workers"):
        next(loader._iterator)


def test_parts_that_we_lack_can_be_neither_read_nor_replaced(compatible):
    iterator = iter(compatible.DataLoader(range(9)))
    with pytest.raises(AttributeError, match="_sampler_iter is private"):
        iterator._next_index()
    with pytest.raises(AttributeError, match="_dataset_fetcher is private"):
        iterator._dataset_fetcher = None


@pytest.mark.parametrize("workers", [0, 1])
def test_subclasses_may_override_pytorchs_seams_and_use_any_name(torch, compatible, workers):
    def batches(module):
        class Stream(module.IterableDataset):
            def __iter__(self):
                return iter(range(9))

        class Scaled(module.DataLoader):
            parts = _closed = _schedule = worker_type = "the subclass's own"
            _index_sampler = property(lambda self: [[0, 2], [3], [1, 4, 5]])

            def _get_iterator(self):
                return (batch * 10 for batch in super()._get_iterator())

        loaders = [Scaled(source, 2, num_workers=workers) for source in (range(6), Stream())]
        return [[batch.tolist() for batch in loader] for loader in loaders]

    assert batches(compatible) == batches(torch.utils.data)


def test_worker_info_is_one_global_that_a_plain_function_returns(torch, torch_worker, monkeypatch):
    module = torch.utils.data._utils.worker
    info = torch_worker._as_torch_info(ours.WorkerInfo(1, 2, 3, "data"))
    monkeypatch.setattr(module, "_worker_info", info)
    assert torch.utils.data.get_worker_info() is info
    assert (info.id, info.num_workers, info.seed, info.dataset) == (1, 2, 3, "data")
    assert torch.utils.data.get_worker_info.__globals__ is vars(module)


def test_default_collate_stacks_through_its_table(torch, monkeypatch):
    module = torch.utils.data._utils.collate
    assert module.default_collate_fn_map[torch.Tensor] is module.collate_tensor_fn
    assert module.default_collate_fn_map[np.ndarray] is module.collate_numpy_array_fn
    monkeypatch.setitem(module.default_collate_fn_map, torch.Tensor, lambda *_, **__: "ours")
    tensor = torch.ones(1)
    assert torch.utils.data.default_collate([(tensor, tensor.numpy())]) == ["ours", "ours"]


def test_new_shared_is_where_a_workers_batch_gets_its_memory(torch, compatible):
    def is_shared(samples):
        return torch.utils.data._utils.collate.collate_tensor_fn(samples).is_shared()

    loaders = (
        module.DataLoader([torch.ones(1)], num_workers=1, collate_fn=is_shared)
        for module in (torch.utils.data, compatible)
    )
    assert [list(loader) for loader in loaders] == [[True], [False]]


def test_pin_memory_reaches_every_part_that_can_be_pinned(torch):
    class Pinnable:
        def pin_memory(self):
            return "pinned"

    assert torch.utils.data._utils.pin_memory.pin_memory({"x": [Pinnable(), "y"]}) == {
        "x": ["pinned", "y"]
    }


def test_clearing_the_iterator_stops_persistent_workers(torch, compatible, exact_counts):
    for module in (torch.utils.data, compatible):
        loader = module.DataLoader(range(2), num_workers=1, persistent_workers=True)
        list(loader)
        assert len(multiprocessing.active_children()) == 1
        loader._iterator = None
        assert not multiprocessing.active_children()


def test_a_stream_that_outruns_its_length_is_warned_of(torch, compatible):
    class Unsplit(torch.utils.data.IterableDataset):
        def __len__(self):
            return 2

        def __iter__(self):
            return iter(range(2))

    loader = compatible.DataLoader(Unsplit(), num_workers=2)
    assert len(loader) == loader._IterableDataset_len_called == 2
    with pytest.warns(UserWarning, match="more than its length of 2"):
        assert len(list(loader)) == 4
