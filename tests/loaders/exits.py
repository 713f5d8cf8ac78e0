"""Loaders whose faults show only late in the interpreter's teardown. They run on Python 3.7."""

import ctypes
import ctypes.util
import sys

KEPT = []


def batches(dataset):
    return ([dataset[index]] for index in range(len(dataset)))


def aborts_in_a_native_destructor(dataset):
    libc = ctypes.CDLL(None)
    libc.on_exit(libc.abort, None)
    return batches(dataset)


class FailsToFinalize:
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        return batches(self.dataset)

    def __del__(self, is_finalizing=sys.is_finalizing):
        if is_finalizing():
            raise RuntimeError("too late")


class InACycle(FailsToFinalize):
    def __init__(self, dataset):
        self.dataset, self.itself = dataset, self


class InAGlobal(FailsToFinalize):
    def __init__(self, dataset):
        self.dataset = dataset
        KEPT.append(self)


def generator_in_a_global(dataset):
    def fails_to_close():
        try:
            yield
        finally:
            raise RuntimeError("too late")

    KEPT.append(fails_to_close())
    next(KEPT[-1])
    return batches(dataset)


class InACycleThatOutlivesStderr(InACycle):
    def __iter__(self):
        # A library that keeps a traceback holds the program's globals until its module is cleared.
        sys.kept_module = ctypes.util
        ctypes.util.kept_globals = vars(sys.modules["__main__"])
        return super().__iter__()
