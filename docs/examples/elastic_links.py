"""Connections among elastic_head.py and its workers. Only who has the job's key can make one."""

import contextlib
import os
import socket
import threading
from collections.abc import Callable
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from pathlib import Path

MEMBERS = Path(os.environ["TPUSLICE_MEMBERS"])
INVITATION = Path(f"{MEMBERS}.invitation")
FAILURES = (AuthenticationError, EOFError, OSError)

Address = tuple[str, int]


def _link(connected: socket.socket) -> Connection:
    connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Connection(connected.detach())


def serve(host: str, key: str, handle: Callable[[Connection], None]) -> Address:
    """Each caller gets a thread, so one that freezes holds up no other."""
    listener = socket.create_server((host, 0), backlog=1024)

    def greet(link: Connection) -> None:
        with contextlib.suppress(*FAILURES):
            deliver_challenge(link, key.encode())
            answer_challenge(link, key.encode())
            handle(link)

    def accept() -> None:
        while True:
            threading.Thread(target=greet, args=[_link(listener.accept()[0])], daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return host, listener.getsockname()[1]


def call(address: Address, key: str) -> tuple[Connection, str]:
    """Also gives this host's address on the way there."""
    connected = socket.create_connection(address)
    own_host = connected.getsockname()[0]
    link = _link(connected)
    answer_challenge(link, key.encode())
    deliver_challenge(link, key.encode())
    return link, own_host
