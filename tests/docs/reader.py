"""Runs the commands of a page of the manual. The fixture `reader` gives it to tests."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def assert_shows(printed, shown):
    """Each line of `shown` is a line of `printed`, in that order. `...` stands for any text."""
    lines = iter(printed.splitlines())
    for line in shown.splitlines():
        if line.strip() not in ("", "..."):
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert any(re.fullmatch(pattern, other) for other in lines), f"{line}\n\n{printed}"


class Reader:
    """Follows a page, in a folder that has the examples, with this environment activated."""

    def __init__(self, folder):
        shutil.copytree(ROOT / "examples", folder / "examples")
        self._folder = folder
        self._last_folder = folder / "last-folder"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._environment = {
                **os.environ,
                "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
                "PET_MASTER_PORT": str(free.getsockname()[1]),  # for torchrun
            }

    @staticmethod
    def blocks(page, language):
        pattern = rf"^```({language})\n(.*?)^```"
        return re.findall(pattern, (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)

    def follow(self, blocks):
        """Returns the exit status of each command."""
        statuses = []
        for language, text in blocks:
            if language == "diff":
                self._edit(text)
                continue
            for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, _, shown = part.partition("\n")
                statuses.append(self.run(command, shown))
        return statuses

    def run(self, command, shown):
        done = subprocess.run(
            ["sh", "-c", f'{command}; status=$?; pwd > "$0"; exit $status', self._last_folder],
            cwd=self._folder,
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._folder = Path(self._last_folder.read_text().strip())
        assert_shows(done.stdout, shown)
        return done.returncode

    def _edit(self, diff):
        name, old, new = re.fullmatch(r"--- (.*)\n-(.*)\n\+(.*)\n", diff).groups()
        source = (self._folder / name).read_text()
        assert source.count(old) == 1
        (self._folder / name).write_text(source.replace(old, new))
