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
    return sum(int(n) for stat in stats for n in stat.split()[11:13]) / os.sysconf("SC_CLK_TCK")

def resident_mib(pid):
    return int(open(f"/proc/{pid}/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
"""
LATE_SENDING = """\
class AfterExitHooks:  # The interpreter drops a hook's arguments after the last hook.
    def __init__(self, text):
        self.text = text
    def __del__(self):
        sys.setswitchinterval(1), os.sched_setaffinity(0, CORE)
        self.text.exiting.set(), self.text.pickled.wait(0.5)

class LateText(str):  # A feeder thread is still pickling this as its worker exits.
    def __init__(self, text):
        self.exiting, self.pickled = threading.Event(), threading.Event()
        atexit.register(id, AfterExitHooks(self))
    def __reduce_ex__(self, protocol):
        if threading.current_thread().daemon and self.exiting.wait(10):
            os.sched_setaffinity(0, CORE)
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
            sum(range(300_000))  # From now on the main thread runs first.
        self.pickled.set()
        return str, (str(self),)

CORE = {min(os.sched_getaffinity(0))}
"""
"""`subject/late_sending.py` in short."""
