"""How another machine can install a distribution that is installed here."""

import json
import os
import re
import subprocess
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


class Requirement(NamedTuple):
    line: str
    remark: str | None = None
    """What the user must do before the line works elsewhere."""


def requirement_for(distribution: metadata.Distribution, project: Path) -> Requirement | None:
    """There is none for the project itself, which tox builds."""
    name = distribution.name
    # A local part, such as "+cpu", names a build that an index need not have.
    release = f"{name}=={distribution.version.partition('+')[0]}"
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    # A conda package keeps the address of the folder that it was built in.
    if not origin or (distribution.read_text("INSTALLER") or "").strip() == "conda":
        return Requirement(release)
    url, vcs = origin["url"], origin.get("vcs_info")
    address = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
    subdirectory = origin.get("subdirectory", "")
    if urlsplit(url).scheme != "file":
        return Requirement(_at(name, address, subdirectory))
    path = Path(os.path.realpath(Path(unquote(urlsplit(url).path), subdirectory)))
    if path == project.resolve():
        return None
    if not path.exists():
        remark = f"{name} came from a local file that is gone. Check that an index has {release}."
        return Requirement(release, remark)
    if _is_tracked_with(path, project):
        return Requirement(f"./{os.path.relpath(path, project.resolve())}")
    if cloned := _from_its_remote(name, path, vcs["commit_id"] if vcs else None):
        return cloned
    # A release of the same name and version may be other code, so it is not put in silently.
    remark = (
        f"Fill in where {name} comes from: its file: address is only on this machine. "
        f"Give a git address, or {release} if your index has that."
    )
    return Requirement(_at(name, address, subdirectory), remark)


def _is_tracked_with(path: Path, project: Path) -> bool:
    """Whether a checkout of the project has the path too, as its own file or as a submodule."""
    return bool(_git(project, "ls-files", "--", str(path)))


def _from_its_remote(name: str, folder: Path, commit: str | None) -> Requirement | None:
    remote = _git(folder, "ls-files") and _git(folder, "config", "--get", "remote.origin.url")
    remote = re.sub(r"^([^/:]+):(?!//)/?", r"ssh://\1/", remote)  # As in git@host:owner/name.
    remote = re.sub(r"^(https?://)[^/]*@", r"\1", remote)  # A token must not be committed.
    if urlsplit(remote).scheme not in ("https", "http", "ssh", "git"):
        return None
    has_edits = commit is None and _git(folder, "status", "--porcelain", "-uno", "--", ".")
    commit = commit or _git(folder, "rev-parse", "HEAD")
    is_pushed = _git(folder, "branch", "--remotes", "--list", "origin/*", "--contains", commit)
    line = _at(name, f"git+{remote}@{commit}", _git(folder, "rev-parse", "--show-prefix"))
    if is_pushed and not has_edits:
        return Requirement(line)
    return Requirement(
        line, f"Your {name} has changes that are not pushed. Push them, and pin that."
    )


def _at(name: str, address: str, subdirectory: str) -> str:
    fragment = f"#subdirectory={subdirectory.rstrip('/')}" if subdirectory else ""
    return f"{name} @ {address}{fragment}"


def _git(folder: Path, *arguments: str) -> str:
    """The output, which is empty if there is no repository or no git."""
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return os.fsdecode(done.stdout).strip()
