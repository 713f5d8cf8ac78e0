"""Set up a project: the pyproject.toml table, a tox environment and a baseline."""

import argparse
import ast
import json
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from ..core.errors import UsageError
from ..files import project
from ..judge.capabilities import Capabilities
from ..judge.status import Status
from ..render.text import escape
from ..run.guard import Guard
from ..targets import Target
from . import check
from .arguments import add_target_options, target_from
from .console import console

_BASELINE = Path("known.toml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help="as for check")
    add_target_options(parser)
    parser.add_argument("-k", metavar="EXPR", help="guard only the scenarios that match")


def run(arguments: argparse.Namespace) -> Status:
    out = console()
    target = target_from(arguments)
    given = {
        name: getattr(arguments, name) for name in ("target", "like", "python", "memory_cap", "k")
    }
    settings = {name.replace("_", "-"): value for name, value in given.items() if value}
    existing = project.settings_in(Path.cwd())
    if existing is not None and existing.get("target", target.name) != arguments.target:
        raise UsageError(f"pyproject.toml already guards {existing['target']}; edit that instead")
    with Guard(target) as guard:  # Nothing is written for a target that cannot be used.
        requirements = _requirements(target, guard.capabilities)
    said = [
        project.add_settings(
            Path.cwd(), {**settings, **target.overrides.to_json(), "baseline": str(_BASELINE)}
        ),
        project.add_tox_environment(Path.cwd(), requirements),
    ]
    baseline = Path((existing or {}).get("baseline", _BASELINE))
    status = Status.CLEAN
    if baseline.exists():
        said.append(f"{baseline}: it is there, and was left as it is")
    else:
        parser = argparse.ArgumentParser()
        check.add_arguments(parser)
        flags = [
            f"--{name}={value}" for name, value in settings.items() if name not in ("target", "k")
        ]
        flags += (f"{flag}={value}" for flag, value in target.overrides.as_flags())
        flags += [f"-k={arguments.k}"] * bool(arguments.k)
        flags += [f"--baseline={baseline}", "--update-baseline", arguments.target]
        status = check.run(parser.parse_args(flags))
        said.append(f"{baseline}: written. Give each bug its reason, and commit it.")
    out.print()
    for line in said:
        out.print(escape(line))
    out.print(f"Now run: tox -e {project.ENVIRONMENT}")
    return status


def _requirements(target: Target, capabilities: Capabilities) -> list[str]:
    """What tox has to install, as it was installed when the baseline was made."""
    names = ["loaderguard"]
    if target.python == sys.executable:  # Another interpreter has the loader and all that it needs.
        installed = metadata.packages_distributions()
        modules = [*capabilities.frameworks, *_imported_by(target)]
        names += (name for each in modules for name in installed.get(each, [])[:1])
    return list(filter(None, map(_requirement, dict.fromkeys(names))))


def _imported_by(target: Target) -> Iterator[str]:
    place = target.location[0]
    file = Path(place if target.is_file else place.replace(".", "/") + ".py")
    if not file.is_file():
        yield place.partition(".")[0]
        return
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (each.name.partition(".")[0] for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield (node.module or "").partition(".")[0]


def _requirement(name: str) -> str | None:
    """There is none for the project itself, which tox builds."""
    origin = json.loads(metadata.distribution(name).read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f"{name} @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    if origin:
        return None if origin["url"] == Path.cwd().as_uri() else f"{name} @ {origin['url']}"
    # A local part, such as "+cpu", names a build that an index need not have.
    return f"{name}=={metadata.version(name).partition('+')[0]}"
