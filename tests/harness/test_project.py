"""What `init` adds to a project's files, and what it leaves alone."""

import configparser
import tomllib

import pytest

from loaderguard.core.errors import UsageError
from loaderguard.files.project import add_settings, add_tox_environment


def test_empty_folder_gets_both_files_once(tmp_path):
    for _ in range(2):
        add_settings(tmp_path, {"target": "fork.py:Loader"})
        add_tox_environment(tmp_path, ["loaderguard==1", "torch==2"])
    settings = tomllib.loads((tmp_path / "pyproject.toml").read_text())
    assert settings == {"tool": {"loaderguard": {"target": "fork.py:Loader"}}}
    (tox := configparser.ConfigParser()).read(tmp_path / "tox.ini")
    assert tox["tox"]["env_list"] == "loaderguard"
    assert tox["testenv:loaderguard"]["package"] == "skip"
    assert tox["testenv:loaderguard"]["deps"].split() == ["loaderguard==1", "torch==2"]


@pytest.mark.parametrize(
    ("name", "old", "added"),
    [
        ("tox.ini", b"[tox]\r\nenv_list = py  # ours", b"\r\n\r\n[testenv:loaderguard]\r\n"),
        ("setup.cfg", b"[tox:tox]\n", b"\n[testenv:loaderguard]\n"),
        ("tox.toml", b"\xef\xbb\xbfenv_list = ['py']\n", b"\n[env.loaderguard]\n"),
        ("pyproject.toml", b"[project]\n[tool.tox]\n", b"\n[tool.tox.env.loaderguard]\npass_env"),
        ("pyproject.toml", b"[tool.tox]\nlegacy_tox_ini = '[tox]'\n", b""),
    ],
)
def test_environment_goes_where_tox_reads_it_after_what_was_there(name, old, added, tmp_path):
    (file := tmp_path / name).write_bytes(old)
    add_tox_environment(tmp_path, ["loaderguard"])
    assert (once := file.read_bytes()).startswith(old + added)
    add_tox_environment(tmp_path, ["loaderguard"])
    assert file.read_bytes() == once
    assert [each.name for each in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("text", ["tool = {black = {}}\n", "[broken\n"])
def test_file_that_cannot_take_the_table_is_left_as_it_is(text, tmp_path):
    (file := tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(UsageError, match=r"pyproject\.toml"):
        add_settings(tmp_path, {"target": "torch"})
    assert file.read_text() == text


def test_init_leaves_a_project_whose_check_is_green_and_overwrites_nothing(cli, loaders, tmp_path):
    command = ["init", f"{loaders}/faulty.py:DropsShortBatch", "-k", "remainder-of-one[no"]
    assert cli(*command).status == 0
    files = {each: each.read_text() for each in tmp_path.iterdir()}
    assert sorted(each.name for each in files) == ["known.toml", "pyproject.toml", "tox.ini"]
    assert "numpy==" in files[tmp_path / "tox.ini"]
    assert "1 known" in cli("check", "--jobs=1").out

    assert cli(*command).status == 0
    assert cli("init", "reference").status == 2
    assert {each: each.read_text() for each in tmp_path.iterdir()} == files


def test_init_writes_nothing_for_a_target_that_cannot_be_used(cli, loaders, tmp_path):
    assert cli("init", f"{loaders}/sound.py:Missing").status == 2
    assert list(tmp_path.iterdir()) == []


def test_init_writes_nothing_if_it_checked_nothing(cli, loaders, tmp_path):
    assert cli("init", f"{loaders}/sound.py:generator", "-k", "typo").status == 3
    assert list(tmp_path.iterdir()) == []
