"""Did the machine run out of something? Then a failure is no fault of the loader."""

from .history import History

_AMPLE_SHM = 1 << 30
"""A container's /dev/shm is 64 MB unless it asks for more."""
_LEAST_FREE_BYTES = 1 << 20
"""Another run may have filled the folder, and freed its files again since."""
_USUAL_DESCRIPTORS = 1024
"""A loader that runs out of so many has a leak."""
_NO_ROOM = (
    *("No space left on device", "Disk quota exceeded"),
    *("insufficient shared memory", "out of shared memory"),
)
_NO_DESCRIPTORS = ("Too many open files", "received 0 items of ancdata")

FULL_TMPDIR = "the temporary folder is full; set TMPDIR to one with more room"


def too_few_descriptors(limit: int) -> str:
    return f"a process may open only {limit} files here; raise that with `ulimit -n`"


def shortage_in(history: History) -> str | None:
    machine = history.machine
    if machine.free_temporary_bytes < _LEAST_FREE_BYTES:
        return FULL_TMPDIR  # Events and output may be lost then, so nothing else need show it.
    said = "\n".join([history.printed(), *(error.full_text for error in history.errors())])
    # A page of shared memory that cannot be backed is a bus error.
    is_unbacked = "Bus error" in said and machine.shared_memory_bytes < _AMPLE_SHM
    if is_unbacked or any(words in said for words in _NO_ROOM):
        return "the disk or /dev/shm is full; give it 1 GiB or more"
    if machine.descriptor_limit < _USUAL_DESCRIPTORS and any(w in said for w in _NO_DESCRIPTORS):
        return too_few_descriptors(machine.descriptor_limit)
    return None
