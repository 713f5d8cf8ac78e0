"""What a target does not have is unsupported. What it has lost is a break."""

import pytest

FORK = """
from loaderguard.loader import DataLoader

class Loader(DataLoader):
    def __init__(self, dataset, *args, **options):
        {}
        super().__init__(dataset, *args, **options)
"""
QUICK = ["-k", "remainder-of-one and no-workers"]


@pytest.mark.slow
def test_subclass_is_like_its_base_and_the_first_line_says_so(cli, loaders):
    done = cli(
        "check", f"{loaders}/shapes.py:Subclass", "-k", "iterable-remainder or draws-over-two"
    )
    assert "like reference, as it is a subclass" in done.out.splitlines()[0]
    assert (done.status, "unsupported" in done.out) == (0, False)


def test_method_that_always_raises_is_unsupported_after_one_trial(judge):
    result = judge("shapes.py:CannotSave", "saved_at_the_end/after-a-whole-epoch[no-workers]")
    assert result.verdict == "unsupported"
    assert "stateful=True" in result.reason


def test_lost_kind_of_dataset_is_unsupported_and_listed(session_for, scenarios):
    iterable = next(each for each in scenarios.values() if each.dataset.kind == "iterable")
    with session_for("shapes.py:LosesIterables") as session:
        assert session.capabilities.lost == ["iterable"]
        assert session.judge(iterable, "test").verdict == "unsupported"


@pytest.mark.thorough
def test_loss_breaks_a_baseline_and_a_comparison(cli, tmp_path):
    check = ["check", "fork.py:Loader", *QUICK, "--baseline", "known.toml"]
    (tmp_path / "fork.py").write_text(FORK.format("pass"))
    assert cli(*check, "--update-baseline", "--json", "old.json").status == 0
    (tmp_path / "fork.py").write_text(FORK.format("len(dataset)"))
    done = cli(*check, "--json", "new.json")
    assert done.status == 1
    assert "lost what reference has: iterable datasets" in "".join(done.out.splitlines()[:3])
    compared = cli("compare", "old.json", "new.json")
    assert (compared.status, "Lost features (1)" in compared.out) == (1, True)
    assert cli("compare", "new.json", "old.json").status == 0
    assert cli(*check, "--update-baseline").status == 0
    assert cli(*check).status == 0


def test_length_that_is_refused_is_unsupported(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Loader:\n"
        "    def __init__(self, dataset): self.dataset = dataset\n"
        "    def __iter__(self): return (self.dataset[i] for i in range(len(self.dataset)))\n"
        "    def __len__(self): raise RuntimeError('not known before an epoch')\n"
    )
    done = cli("check", "mine.py:Loader", "-k", "length_disagrees", "--json=report.json")
    assert {each["verdict"] for each in done.report["results"]} == {"unsupported"}
    assert "the loader has no len()" in done.out
