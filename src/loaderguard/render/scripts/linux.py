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
HELPERS = """\
def children():
    return " ".join(open(f).read() for f in glob.glob("/proc/self/task/*/children")).split()

def cpu_seconds():
    stats = [open(f"/proc/{pid}/stat").read().split(")")[-1] for pid in ["self", *children()]]
    return sum(int(n) for each in stats for n in each.split()[11:13]) / os.sysconf("SC_CLK_TCK")

def resident_mib(pid):
    return int(open(f"/proc/{pid}/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
"""
