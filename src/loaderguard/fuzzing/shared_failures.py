"""Lets searches on one machine share failures, so that each is shrunk only once."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from ..files.writing import write_json
from .failures import Failure


class SharedFailures:
    def __init__(self, folder: str | None = None) -> None:
        """Where the folder is missing, as on another host, a search works alone."""
        self._folder = Path(folder) if folder and os.access(folder, os.W_OK) else None
        self._read: set[Path] = set()

    def claim(self, name: str) -> bool:
        """Whether shrinking it is up to this search."""
        if self._folder is not None:
            try:
                (self._folder / name).touch(exist_ok=False)
            except FileExistsError:
                return False
        return True

    def publish(self, failure: Failure) -> None:
        if self._folder is not None:
            write_json(self._folder / f"{failure.name}.json", failure.to_json())

    def unread(self) -> Iterator[Failure]:
        for file in set(self._folder.glob("*.json") if self._folder else ()) - self._read:
            self._read.add(file)
            yield Failure.from_json(json.loads(file.read_bytes()))
