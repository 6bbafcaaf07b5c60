"""Talks to one daemon's port without the key, and prints how many bytes it was told."""

import random
import socket
import ssl
import sys

host, port = sys.argv[2].rsplit(":", 1)
ADDRESS = (host, int(port))


def reply_to(message):
    with socket.create_connection(ADDRESS) as connection:
        try:
            connection.sendall(message)
            return len(connection.recv(4096))
        except ConnectionError:
            return 0


def tls_hello():
    outgoing = ssl.MemoryBIO()
    client = ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="mpitask-0")
    try:
        client.do_handshake()
    except ssl.SSLWantReadError:
        return outgoing.read()
    raise AssertionError("the handshake needed no reply")


if sys.argv[1] == "nonsense":
    generator = random.Random(1)
    messages = [generator.randbytes(generator.randint(5, 5000)) for _ in range(50)]
    huge_frame = b"\0" * 8 + b"\xff" * 4
    huge_hello = b"\x16\x03\x01\x00\x04\x01\xff\xff\xff"
    query = b"Q" + b"\0" * 8 + b"\x02\0\0\0{}"
    print(sum(map(reply_to, [*messages, huge_frame, huge_hello, query, query[1:], tls_hello()])))
else:
    idle = [socket.create_connection(ADDRESS) for _ in range(1000)]
    print("connected", flush=True)
    sys.stdin.readline()
    print(sum(len(connection.recv(1)) for connection in idle))
