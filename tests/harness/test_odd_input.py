"""Oversized files, and loaders whose signatures are unusual."""

import resource
import subprocess
import sys

import pytest

from loaderguard import Adapter
from loaderguard.core.errors import UsageError
from loaderguard.files.baseline import Baseline
from loaderguard.findings import Verdict
from loaderguard.targets.overrides import Overrides

ONE = "remainder_dropped/remainder-of-one[no-workers]"


# At this size, a quadratic scan would take hours, and so meet the limit of every test.
@pytest.mark.parametrize(
    ("start", "repeated"), [('"', '\\"'), ('"""', '\\"""'), ("'''", "''x"), ('"""\n', '\\"\n')]
)
def test_long_string_that_is_never_closed_is_refused(start, repeated, tmp_path):
    (file := tmp_path / "known.toml").write_text(
        f"format = 2\ntarget = {start}{repeated * 300_000}"
    )
    with pytest.raises(UsageError, match=r"known\.toml: line 2: .*not closed"):
        Baseline.load(file)


@pytest.mark.parametrize("quote", ['"', '"""', "'", "'''"])
def test_long_string_that_is_closed_is_read(quote):
    text = "x" * 200_000
    assert Baseline.parse(f"format = 2\ntarget = {quote}{text}{quote}").target == text


def test_option_with_an_open_quote_and_many_backslashes_is_text():
    value = "'" + "\\" * 201
    assert Overrides.of({"option": [f"name={value}"]}).options == {"name": [ascii(value)]}


@pytest.mark.sampled(one_in=5)
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("pyproject.toml", ["check"]),
        ("known.toml", ["check", "--baseline=known.toml"]),
        ("saved.json", ["replay", "saved.json"]),
        ("saved.json", ["report", "saved.json"]),
        ("big.py", ["check", "--regressions=."]),
    ],
)
def test_huge_file_is_refused_without_being_read(name, arguments, tmp_path):
    with (tmp_path / name).open("wb") as file:
        file.truncate(3 << 30)
    done = subprocess.run(
        [sys.executable, "-m", "loaderguard", *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30)),
    )
    assert done.returncode == 2
    assert f"{name}: the file may not be over" in done.stderr


@pytest.mark.parametrize(
    ("factory", "given"),
    [
        (
            lambda data, shuffle=None, drop_last=True: locals(),
            {"shuffle": False, "drop_last": False},
        ),
        (lambda data, persistent_workers=True: locals(), {"persistent_workers": False}),
        (lambda data, rank=1, world_size=8: locals(), {"rank": 0, "world_size": 1}),
        (lambda data, rank=None, world_size=None: locals(), {"rank": None, "world_size": None}),
        (lambda data, prefetch_factor=9, seed=7: locals(), {"prefetch_factor": 9, "seed": 7}),
    ],
)
def test_default_that_the_checks_would_misread_is_overridden(factory, given):
    assert Adapter(factory).build("data", {}) == {"data": "data", **given}


@pytest.mark.parametrize("name", ["ShufflesByDefault", "OnlyAsync", "makes_only_async"])
def test_sound_loader_of_an_odd_shape_passes(name, judge, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def ShufflesByDefault(dataset, shuffle=None):\n"
        "    order = range(len(dataset))\n"
        "    return ([dataset[i]] for i in (order if shuffle is False else reversed(order)))\n"
        "class OnlyAsync:\n"
        "    __iter__ = None\n"
        "    def __init__(self, dataset): self.dataset = dataset\n"
        "    async def __aiter__(self):\n"
        "        for i in range(len(self.dataset)): yield [self.dataset[i]]\n"
        "def makes_only_async(dataset): return OnlyAsync(dataset)\n"
    )
    assert judge(f"{tmp_path}/mine.py:{name}", ONE).verdict is Verdict.PASS
