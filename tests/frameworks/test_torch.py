import importlib.util

import pytest


@pytest.fixture(autouse=True)
def _torch(needed):
    needed("torch", importlib.util.find_spec("torch"))


def test_stock_torch_passes_all_that_it_can_express(cli):
    done = cli("check", "torch", "--json", "report.json")
    assert done.status == 0, done.out
    results = done.report["results"]
    assert {each["regression"] for each in results if each["verdict"] == "pass"} == {
        each["regression"] for each in results
    }
    assert all(each["reason"] for each in results if each["verdict"] == "unsupported")


def test_subclass_that_skips_the_reset_is_caught(cli, tmp_path):
    (tmp_path / "fork.py").write_text(
        "from torch.utils.data import DataLoader\n"
        "class Fork(DataLoader):\n"
        "    def __init__(self, *args, **kwargs):\n"
        "        super().__init__(*args, **kwargs)\n"
        "    def __iter__(self):\n"
        "        return self._iterator if self._iterator is not None else super().__iter__()\n"
    )
    selection = "break-then-iterate and not thread"
    done = cli(
        "check",
        "fork.py:Fork",
        "--like",
        "torch",
        "-k",
        selection,
        "--jobs",
        1,
        "--json",
        "report.json",
    )
    assert [each["verdict"] for each in done.report["results"]] == ["pass", "pass", "fail"]
