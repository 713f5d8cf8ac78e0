"""Whether a process tree's sockets lead anywhere but to its own processes."""

import socket
import struct

from ...subject.linux import read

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


def lead_outside(inodes: set[int], pid: int) -> bool:
    """`pid` is any one of the processes that hold them."""
    if not inodes:
        return False
    rows = (line.split() for line in read(f"/proc/{pid}/net/unix").splitlines()[1:])
    if not inodes <= {int(row[6]) for row in rows if len(row) > 6 and row[6].isdigit()}:
        return True
    peers = (connection[0] for connection in map(_connection_of, inodes) if connection)
    return any(peer and peer not in inodes for peer in peers)


def awaits_accept(inode: int) -> bool:
    """Until then its peer has no inode, so there is no telling whose it is."""
    return _connection_of(inode) == (0, False)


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
