"""Installs each release once, in an environment of its own that lies over the one beneath it."""

import functools
import importlib.metadata
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from loaderguard.targets import resolve
from loaderguard.targets.overrides import Overrides

PROJECTS = tomllib.loads(Path(__file__).with_name("releases.toml").read_text())["project"]


def output_of(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def project_of(release):
    (found,) = (each for each in PROJECTS if release in each["releases"])
    return found


def cpython(version, folder):
    if shutil.which("pyenv"):
        built = Path(output_of("pyenv", "root"), "versions", version, "bin/python")
        if built.exists():
            return built
    assert shutil.which("micromamba"), f"CPython {version} takes pyenv or micromamba"
    output_of("micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", f"python={version}")
    return folder / "bin/python"


def import_path(python):
    script = "import sys; print(*(p for p in sys.path if p.endswith('site-packages')), sep='\\n')"
    return output_of(python, "-I", "-c", script).splitlines()


def this_python(release):
    name, version = release.split()
    if version not in (each.version for each in importlib.metadata.distributions(name=name)):
        pytest.skip(f"{release} is not installed; `tox -e history` installs it")
    return sys.executable


@pytest.fixture(scope="session")
def python_with():
    """python_with(release) gives an interpreter that has it."""
    if not (root := os.environ.get("LOADERGUARD_TESTS_RELEASES")):
        return this_python

    @functools.cache
    def install(release):
        name, version = release.split()
        project, folder = project_of(release), Path(root, f"{name}-{version}")
        python, recipe = folder / "bin/python", folder / "recipe"
        beneath = install(project["on"]) if "on" in project else None
        packages = project.get("with", [])
        wanted = f"{beneath} {packages} {project.get('bare')}"
        if recipe.exists() and recipe.read_text() == wanted:
            return python
        if beneath:
            output_of(beneath, "-m", "venv", "--clear", "--without-pip", folder)
            Path(import_path(python)[0], "beneath.pth").write_text("\n".join(import_path(beneath)))
        elif name == "CPython":
            output_of(cpython(version, Path(root, version)), "-m", "venv", "--clear", folder)
        else:
            output_of(sys.executable, "-m", "venv", "--clear", folder)
        pip = [python, "-m", "pip", "install", "--prefer-binary", "--no-compile"]
        own = [f"{name}=={version}"] * (name != "CPython")
        if project.get("bare"):
            output_of(*pip, "--no-deps", own.pop())
        if own or packages:
            output_of(*pip, *own, *packages)
        recipe.write_text(wanted)
        return python

    return install


@pytest.fixture
def target_for():
    """target_for(release, regression) gives the Target, but for its interpreter."""

    def target(release, regression):
        project = project_of(release)
        name = project.get("check_for", {}).get(regression) or project["check"]
        name = name.replace("glue:", f"{Path(__file__).parent}/glue.py:")
        return resolve(name, overrides=Overrides.of(project))

    return target
