"""`init`: writes a project's settings and its tox environment, once it has a baseline."""

import ast
import sys
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from ..core.errors import UsageError
from ..files import project
from ..files.requirements import Requirement, requirement_for
from ..judge.capabilities import Capabilities
from ..judge.status import Status
from ..run.session import Session
from ..targets import Target

_BASELINE = Path("known.toml")


def set_up_project(
    target: Target,
    settings: dict[str, Any],
    make_baseline: Callable[[Path], int],
    say: Callable[[str], None],
) -> int:
    """`settings` go into pyproject.toml. This and `make_baseline` return an exit status."""
    existing = project.settings_in(Path.cwd())
    if existing is not None and existing.get("target", target.name) != settings["target"]:
        raise UsageError(f"pyproject.toml already names {existing['target']}; edit that instead")
    with Session(target) as session:  # Nothing is written for a target that cannot be used.
        requirements = _requirements(target, session.capabilities)
    baseline = Path((existing or {}).get("baseline", _BASELINE))
    status: int = Status.CLEAN
    about_baseline = "it is there, and was left as it is"
    if not baseline.exists():
        status = make_baseline(baseline)
        about_baseline = "written. Give each bug its reason, and commit it."
    if not baseline.exists():  # Settings under which nothing is checked would catch no regression.
        say("Nothing was checked, so no file was written.")
        return status
    say(f"\n{baseline}: {about_baseline}")
    table = {**settings, **target.overrides.to_json(), "baseline": str(_BASELINE)}
    table["strict-baseline"] = True  # The entry of a fixed bug would excuse its return.
    say(project.add_settings(Path.cwd(), table))
    for key in ("target", "python") if existing is None else ():
        if settings.get(key, "").startswith(("/", "~", "..")):
            say(f"  Its {key} is a path of this machine. Change it for use elsewhere.")
    lines = [requirement.line for requirement in requirements]
    remarks = [requirement.remark for requirement in requirements if requirement.remark]
    say(project.add_tox_environment(Path.cwd(), lines, remarks))
    say(f"Now run: tox -e {project.ENVIRONMENT}")
    return status


def _requirements(target: Target, capabilities: Capabilities) -> list[Requirement]:
    """What tox has to install, as it was installed when the baseline was made."""
    names = ["loaderguard"]
    if target.python == sys.executable:  # Another interpreter has the loader and all that it needs.
        installed = metadata.packages_distributions()
        modules = [*capabilities.frameworks, *_imported_by(target)]
        names += (name for module in modules for name in installed.get(module, [])[:1])
    distributions = map(metadata.distribution, dict.fromkeys(names))
    return list(filter(None, (requirement_for(found, Path.cwd()) for found in distributions)))


def _imported_by(target: Target) -> Iterator[str]:
    place = target.location[0]
    file = Path(place if target.is_file else place.replace(".", "/") + ".py")
    if not file.is_file():
        yield place.partition(".")[0]
        return
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield (node.module or "").partition(".")[0]
