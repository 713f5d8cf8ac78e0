"""The lines of a script that ask Linux about the script's own processes."""

from ...judge.history import Resource

END_WITH_THE_SCRIPT = [
    "# This script may leave without cleaning up, so Linux is told to kill its workers then.",
    "os.register_at_fork(after_in_child=lambda: ctypes.CDLL(None).prctl(1, 9))",
]
SHARED_FILES = 'os.listdir("/dev/shm")'
COUNTS = {
    Resource.THREADS: 'len(os.listdir("/proc/self/task"))',
    Resource.PROCESSES: "len(children())",
    Resource.DESCRIPTORS: 'len(os.listdir("/proc/self/fd"))',
    Resource.SHARED_FILES: 'open("/proc/self/maps").read().count("/dev/shm/")',
    Resource.TASKS: "len(asyncio.all_tasks())",
    Resource.ITERATORS: "len(alive)",
    Resource.MEMORY: 'sum(map(resident_mib, ["self", *children()]))',
}
