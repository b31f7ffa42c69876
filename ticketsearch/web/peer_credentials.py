"""The user behind a loopback TCP connection, from the Linux kernel's sock_diag(7) interface."""

import os
import socket
import struct
import sys

type Address = tuple[str, int]

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_TCP_LISTEN = 10
_ALL_BITS = 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")  # struct nlmsghdr
_REQUEST = struct.Struct("=BBxxI36sIII")  # struct inet_diag_req_v2
_ENDPOINTS = struct.Struct("!HH16s16s")  # the ports and addresses of struct inet_diag_sockid
_RESPONSE = struct.Struct("=xB62xII")  # the state, uid and inode of struct inet_diag_msg


def get_peer_uid(client: Address, server: Address) -> int | None:
    """Return the uid that owns the client's end of the connection from `client` to `server`.

    Returns None if that socket is closed or remote, or the system does not report socket owners.
    """
    if sys.platform != "linux":
        return None
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    try:
        hosts = [socket.inet_pton(family, host) for host, _ in (client, server)]
        endpoints = _ENDPOINTS.pack(client[1], server[1], *hosts)
        request = _REQUEST.pack(family, socket.IPPROTO_TCP, _ALL_BITS, endpoints, 0, _ALL_BITS, _ALL_BITS)
        header = _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as netlink:
            netlink.settimeout(1)
            netlink.send(header + request)
            response = netlink.recv(4096)
    except OSError:
        return None
    if _HEADER.unpack_from(response)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, uid, inode = _RESPONSE.unpack_from(response, _HEADER.size)
    # A closed socket has inode 0 and can report uid 0. Without a match, the kernel may return a listener.
    return int(uid) if inode and state != _TCP_LISTEN else None


def can_identify_peers() -> bool:
    """Return whether `get_peer_uid` works here, by trying it on a connection of this process to itself."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as client,
    ):
        uid = get_peer_uid(client.getsockname(), listener.getsockname())
    return uid is not None and uid == os.geteuid()
