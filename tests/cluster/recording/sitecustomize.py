"""Stubs that record, in every Python process of a server, each attempt to leave the machine.

Nothing is let out: a connection or look-up that is not loopback is noted and then fails.
"""

import os
import sys


def is_local(host):
    return host in ("localhost", "::1", None) or str(host).startswith(("127.", "::ffff:127."))


def note(kind, text):
    with open(os.environ["NETWORK_LOG"], "a") as log:  # noqa: PTH123
        print(kind, text, file=log)


def audit(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.bind"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    if not is_local(host):
        note("outside", f"{event} {host!r} in {sys.orig_argv[:3]}")
        raise OSError("stopped by the test")


note("process", " ".join(sys.orig_argv[:4]))
sys.addaudithook(audit)
