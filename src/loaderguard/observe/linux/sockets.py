"""Whether a process tree's sockets lead anywhere but to its own processes."""

import ctypes
import os
import re
import socket
import struct

from ...linux import read

# These are from linux/netlink.h and linux/unix_diag.h. Asking needs no privilege.
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_UDIAG_SHOW_PEER = 4
_UNIX_DIAG_PEER = 2
_UNIX_DIAG_SHUTDOWN = 6
_ANY = 0xFFFFFFFF
_REQUEST = struct.Struct("=IHHII BBHIIIII")
_ANSWER = struct.Struct("=4xH26x 2xHI 2xHB")
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_PRIVATE_NAME = re.compile(r"/pymp-|^@listener-")
"""multiprocessing listens on such names, for its own processes alone."""


def leading_outside(inodes: set[int], pid: int) -> set[int]:
    """The sockets that another program holds the other end of, or could connect to.

    `pid` is any one of the processes that hold them.
    """
    if not inodes:
        return set()
    rows = (line.split(None, 7) for line in read(f"/proc/{pid}/net/unix").splitlines()[1:])
    names = {int(row[6]): "".join(row[7:]) for row in rows if len(row) > 6 and row[6].isdigit()}
    return {
        inode for inode in inodes if inode not in names or _is_open(inode, names[inode], inodes)
    }


def _is_open(inode: int, name: str, own: set[int]) -> bool:
    connection = _connection_of(inode)
    if connection is None:
        return bool(name) and not _PRIVATE_NAME.search(name)
    peer, is_shut_down = connection
    # Until a connection is accepted, its peer has no inode.
    return peer not in own if peer else not is_shut_down


def may_time_out(pid: int, descriptor: int, call: str) -> bool:
    """A socket's own timeout does not show in the call. Unless it can be read, assume one."""
    option = socket.SO_SNDTIMEO if call.startswith(("send", "write")) else socket.SO_RCVTIMEO
    syscall = ctypes.CDLL(None).syscall
    if (process := syscall(_PIDFD_OPEN, pid, 0)) < 0:
        return True
    copy = syscall(_PIDFD_GETFD, process, descriptor, 0)
    os.close(process)
    if copy < 0:
        return True
    try:
        with socket.socket(fileno=copy) as same:
            return any(same.getsockopt(socket.SOL_SOCKET, option, 16))
    except OSError:  # The number has just been given to another file.
        os.close(copy)
        return True


def _connection_of(inode: int) -> tuple[int, bool] | None:
    """A Unix socket's peer, and whether it is shut down. None if it has none, or is not known."""
    header = (_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    query = (socket.AF_UNIX, 0, 0, _ANY, inode, _UDIAG_SHOW_PEER, _ANY, _ANY)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_REQUEST.pack(*header, *query))
            answer = kernel.recv(4096, socket.MSG_DONTWAIT)
        kind, first, peer, second, shutdown = _ANSWER.unpack_from(answer)
    except (OSError, struct.error):
        return None
    if (kind, first) != (_SOCK_DIAG_BY_FAMILY, _UNIX_DIAG_PEER):
        return None
    return peer, second == _UNIX_DIAG_SHUTDOWN and shutdown != 0
