"""What `init` tells tox to install has to be there on another machine too."""

import json
import shutil
import subprocess
from importlib import metadata

import pytest

from loaderguard.files.project import add_tox_environment
from loaderguard.files.requirements import Requirement, requirement_for


@pytest.fixture
def installed(tmp_path):
    """installed(url, ...) gives the requirement for acme 1.0+cpu, as installed from there."""
    (tmp_path / "project").mkdir()

    def requirement(url, installer="pip", **more):
        (info := tmp_path / "acme-1.0.dist-info").mkdir(exist_ok=True)
        (info / "METADATA").write_text("Name: acme\nVersion: 1.0+cpu\n")
        (info / "INSTALLER").write_text(f"{installer}\n")
        if url:
            (info / "direct_url.json").write_text(json.dumps({"url": url, **more}))
        return requirement_for(metadata.PathDistribution(info), tmp_path / "project")

    return requirement


@pytest.fixture
def git(needed):
    needed("git", shutil.which("git"))

    def run(folder, *arguments):
        settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", "-C", folder, *settings, "-c", "commit.gpgsign=false", *arguments]
        return subprocess.check_output(command, text=True).strip()

    return run


def committed(git, root, folder):
    (root / folder).mkdir(parents=True)
    (root / folder / "setup.py").touch()
    for command in ("init -q", "add .", "commit -qm first"):
        git(root, *command.split())
    return git(root, "rev-parse", "HEAD")


def test_release_from_an_index_or_from_conda_is_pinned(installed):
    assert installed(None) == Requirement("acme==1.0")
    assert installed("file:///build/acme/work", "conda") == Requirement("acme==1.0")


def test_address_that_works_anywhere_is_kept(installed):
    vcs = {"vcs": "git", "commit_id": "abc"}
    assert installed("https://example.invalid/acme", vcs_info=vcs, subdirectory="python") == (
        Requirement("acme @ git+https://example.invalid/acme@abc#subdirectory=python")
    )


def test_project_itself_is_left_to_tox(installed, tmp_path):
    (tmp_path / "link").symlink_to("project")
    assert installed((tmp_path / "link").as_uri()) is None


def test_folder_that_is_committed_with_the_project_is_relative(installed, git, tmp_path):
    committed(git, tmp_path / "project", "vendor/acme")
    assert installed((tmp_path / "project/vendor/acme").as_uri()) == Requirement("./vendor/acme")


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("https://me:secret@example.invalid/acme.git", "https://example.invalid/acme.git"),
        ("git@example.invalid:team/acme.git", "ssh://git@example.invalid/team/acme.git"),
    ],
)
def test_clone_gives_the_address_that_it_came_from(remote, address, installed, git, tmp_path):
    commit = committed(git, clone := tmp_path / "a clone", "python")
    git(clone, "remote", "add", "origin", remote)
    url, line = (clone / "python").as_uri(), f"acme @ git+{address}@{commit}#subdirectory=python"
    assert installed(url).line == line
    assert "not pushed" in installed(url).remark
    git(clone, "update-ref", "refs/remotes/origin/main", commit)
    assert installed(url) == Requirement(line)


def test_local_file_is_never_unremarked(installed, git, tmp_path):
    committed(git, clone := tmp_path / "clone", "python")
    git(clone, "remote", "add", "origin", str(tmp_path / "elsewhere"))
    (wheel := tmp_path / "acme.whl").touch()
    for path in (clone, wheel):
        assert "Fill in where acme comes from" in installed(path.as_uri()).remark
    gone = installed((tmp_path / "gone").as_uri())
    assert (gone.line, "is gone" in gone.remark) == ("acme==1.0", True)


@pytest.mark.parametrize(("name", "fragment"), [("tox.ini", "a\\#b\n"), ("tox.toml", 'a#b"')])
def test_remark_is_in_the_file_and_in_the_output(name, fragment, tmp_path):
    (tmp_path / name).touch()
    said = add_tox_environment(tmp_path, ["acme @ a#b"], ["Fill it in."])
    assert "Fill it in." in said
    assert (text := (tmp_path / name).read_text()).startswith("# Fill it in.\n[")
    assert fragment in text
