"""The README and the tutorials show what their commands print."""

import pytest

GUARD = "docs/tutorials/guard-my-fork.md"


@pytest.mark.thorough  # The regressions run these scenarios anyway.
def test_first_command_of_the_readme_passes(reader):
    _, first = reader.blocks("README.md", "sh")[0]
    command = first.strip().rpartition("&& .venv/bin/")[2]
    assert reader.run(command, "chunk_buffer  pass ...") == 0


@pytest.mark.slow
def test_guard_my_fork(reader):
    assert reader.follow(reader.blocks(GUARD, "console|diff")) == [0, 0, 1, 0]


def test_readme_takes_its_fork_from_the_tutorial(reader):
    _audit, fork = reader.blocks("README.md", "console")
    assert fork in reader.blocks(GUARD, "console")


@pytest.mark.thorough
def test_adapter_of_the_guide_is_checked(reader, cli, tmp_path):
    (_, adapter), _module = reader.blocks("docs/how-to.md", "python")
    (tmp_path / "guard.py").write_text(adapter)
    (tmp_path / "my_package.py").write_text(
        "def Pipeline(dataset, batch, threads):\n"
        "    for start in range(0, len(dataset), batch):\n"
        "        yield [dataset[i] for i in range(len(dataset))[start : start + batch]]\n"
    )
    done = cli("check", "guard.py:MyAdapter", "-k", "remainder_dropped and no-workers")
    assert done.status == 0, done.out + done.err
