"""Each private name of PyTorch that the face uses still means what the face assumes."""

import ast
import gc
import multiprocessing
from pathlib import Path

import numpy as np
import pytest

from loaderguard import loader as ours

TESTED = {
    "_utils",
    "_worker_info",
    "_new_shared",
    "_iterator",
    "_IterableDataset_len_called",
}


def test_no_other_private_name_is_used(torch):
    data = torch.utils.data
    owners = [torch, torch.Tensor, torch.UntypedStorage, torch.Generator, data, data._utils.worker]
    theirs = {name for owner in [*owners, data.DataLoader([])] for name in dir(owner)}
    private = {name for name in theirs if name.startswith("_") and not name.endswith("__")}
    private -= {"_loaderguard_thread"}  # An earlier test may have made the face add this one.
    used = {}
    for file in Path(ours.__file__).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        modules = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        names = {part for each in modules for part in each.split(".")}
        for node in nodes:
            is_ours = file.name != "torch.py" and ast.unparse(node).startswith("self.")
            if isinstance(node, ast.Attribute) and not is_ours:
                names.add(node.attr)
        if names & private:
            used[file.name] = names & private
    assert used == {"torch.py": TESTED}


def test_worker_info_is_one_global_that_a_plain_function_returns(torch, face, monkeypatch):
    module = torch.utils.data._utils.worker
    info = face._as_torch_info(ours.WorkerInfo(1, 2, 3, "data"))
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


def test_new_shared_is_where_a_workers_batch_gets_its_memory(torch, face):
    def is_shared(samples):
        return torch.utils.data._utils.collate.collate_tensor_fn(samples).is_shared()

    loaders = (
        module.DataLoader([torch.ones(1)], num_workers=1, collate_fn=is_shared)
        for module in (torch.utils.data, face)
    )
    assert [list(loader) for loader in loaders] == [[True], [False]]


def test_pin_memory_reaches_every_part_that_can_be_pinned(face):
    class Pinnable:
        def pin_memory(self):
            return "pinned"

    assert face.torch_pin_memory.pin_memory({"x": [Pinnable(), "y"]}) == {"x": ["pinned", "y"]}


def test_clearing_the_iterator_stops_persistent_workers(torch, face):
    gc.collect()
    for module in (torch.utils.data, face):
        loader = module.DataLoader(range(2), num_workers=1, persistent_workers=True)
        list(loader)
        assert len(multiprocessing.active_children()) == 1
        loader._iterator = None
        assert not multiprocessing.active_children()


def test_a_stream_that_outruns_its_length_is_warned_of(torch, face):
    class Unsplit(torch.utils.data.IterableDataset):
        def __len__(self):
            return 2

        def __iter__(self):
            return iter(range(2))

    loader = face.DataLoader(Unsplit(), num_workers=2)
    assert len(loader) == loader._IterableDataset_len_called == 2
    with pytest.warns(UserWarning, match="more than its length of 2"):
        assert len(list(loader)) == 4
