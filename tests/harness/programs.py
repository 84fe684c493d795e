"""Other programs that tests need. A test is skipped without them, which CI forbids."""

import functools
import shutil
import socket
import subprocess
from contextlib import contextmanager

import httpx
import pytest

READ_ONLY = ["--ro-bind", "/", "/", "--dev", "/dev"]


def program(name):
    """Its path. Debian keeps servers outside a user's PATH."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return path or pytest.skip(f"needs {name}, which .ci/run shows how to install")


@functools.cache
def sandbox(user=1000):
    """The start of a bubblewrap command, which runs as that user, with no capabilities."""
    ids = ["--uid", str(user), "--gid", str(user)]
    command = (program("bwrap"), "--unshare-user", *ids, "--cap-drop", "ALL")
    tried = subprocess.run([*command, *READ_ONLY, "true"], capture_output=True, text=True, check=False)
    return pytest.skip(f"needs user namespaces: {tried.stderr}") if tried.returncode else command


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, **options):
    """A process that is killed afterwards."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def answers(url, **options):
    """Whether a server that may still be starting answers with success."""
    try:
        return httpx.get(url, trust_env=False, **options).is_success
    except httpx.TransportError:
        return False
