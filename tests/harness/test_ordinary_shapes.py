"""One-shot loaders, other names of methods, and designs that a flag declares."""

import pytest

BREAK = "two-breaks-then-a-whole-epoch[no"
REMAINDER = "remainder_dropped and remainder-of-one"


@pytest.fixture
def check(cli, loaders):
    def run(name, selection, *flags):
        return cli("check", f"{loaders}/shapes.py:{name}", "-k", selection, *flags)

    return run


def test_one_shot_loader_is_built_for_each_epoch(check):
    done = check("OneShot", BREAK)
    assert done.status == 0, done.out
    assert "it is one-shot" in done.out


def test_loader_that_tries_to_rewind_is_not_excused_as_one_shot(check):
    assert check("FailsToRewind", BREAK, "--shrink-seconds=0").status == 1
    assert check("FailsToRewind", BREAK, "--contract=one_shot=true").status == 0


@pytest.mark.thorough
def test_loader_that_has_become_one_shot_fails_its_baseline(cli, loaders, tmp_path):
    source = (loaders / "shapes.py").read_text()
    (tmp_path / "sound.py").write_text((loaders / "sound.py").read_text())
    check = ["check", "mine.py:load", "-k", BREAK, "--baseline=known.toml"]
    (tmp_path / "mine.py").write_text(f"{source}\nload = GoesOnAfterABreak\n")
    assert cli(*check, "--contract=continues_after_break=true", "--update-baseline").status == 0
    (tmp_path / "mine.py").write_text(f"{source}\nload = OneShot\n")
    done = cli(*check)
    assert done.status == 1
    assert "a second epoch" in done.out


@pytest.mark.thorough
def test_flag_for_going_on_is_suggested_only_if_it_makes_the_loader_pass(check):
    flag = "--contract continues_after_break=true"
    assert flag in check("GoesOnAfterABreak", BREAK).out
    assert check("GoesOnAfterABreak", BREAK, *flag.split()).status == 0
    assert flag not in check("SkipsABatchAfterABreak", BREAK).out
    assert check("SkipsABatchAfterABreak", BREAK, *flag.split(), "--shrink-seconds=0").status == 1


def test_another_name_of_reset_is_suggested_and_used(check):
    assert "--rename reset=rewind" in check("Rewinds", BREAK).out
    done = check("Rewinds", BREAK, "--rename=reset=rewind")
    assert done.status == 0
    assert "epochs start with reset()" in done.out


@pytest.mark.thorough
def test_another_name_of_close_is_suggested_and_used(check, cli, tmp_path):
    closes = "chunk_buffer and close-after and no-workers"
    assert "--rename close=shutdown" in check("HangsInShutdown", closes).out
    flags = ["--rename=close=shutdown", "--out=out", "--json=report.json"]
    (bug,) = check("HangsInShutdown", closes, *flags).report["bugs"]
    assert (bug["place"], bug["script_shows"]) == ("shapes.py:shutdown", True)
    assert ".shutdown()" in (tmp_path / bug["script"]).read_text()


def test_rename_to_a_method_that_is_not_there_is_refused(check):
    done = check("OneShot", BREAK, "--rename=close=shutdwn")
    assert done.status == 2
    assert "has no method 'shutdwn'" in done.err


def test_loader_that_needs_a_worker_is_told_of_the_flag(check):
    flag = "--contract needs_workers=true"
    done = check("needs_a_worker", REMAINDER)
    assert flag in done.out + done.err
    assert check("needs_a_worker", REMAINDER, *flag.split()).status == 0


def test_pools_own_refusal_of_no_workers_is_no_bug(check):
    done = check("ResetsOnThreads", REMAINDER)
    assert done.status == 0, done.out
    assert "must be at least 1" in done.out


def test_reset_is_found_though_the_loader_fails_with_no_workers(check):
    done = check("BreaksWithNoThreads", "two-breaks-then-a-whole-epoch[2-workers")
    assert done.status == 0, done.out
    assert "epochs start with reset()" in done.out
