"""Lets searches on one machine share failures, so that each is shrunk only once."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from ..identity import Identity
from ..writing import write_json
from .failures import Failure


class Noticeboard:
    def __init__(self, folder: str | None = None) -> None:
        """Without the folder, as on another host, a search simply works alone."""
        self._folder = Path(folder) if folder and os.access(folder, os.W_OK) else None
        self._read: set[Path] = set()

    def claim(self, identity: Identity) -> bool:
        """Whether shrinking it is up to this search."""
        if self._folder is not None:
            try:
                (self._folder / identity.name).touch(exist_ok=False)
            except FileExistsError:
                return False
        return True

    def post(self, failure: Failure) -> None:
        if self._folder is not None:
            write_json(self._folder / f"{failure.identity.name}.json", failure.to_json())

    def new_posts(self) -> Iterator[Failure]:
        for file in set(self._folder.glob("*.json") if self._folder else ()) - self._read:
            self._read.add(file)
            yield Failure.from_json(json.loads(file.read_bytes()))
