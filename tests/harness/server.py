"""The real `streamvem` command, in a process of its own."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
from websockets.sync.client import connect

from tests.harness.waiting import wait_for

COMMAND = [sys.executable, "-m", "streamvem_service"]
COMPILE_TIMEOUT_S = 400


def environment(extra=None):
    """Ours, without any settings of the person who runs the tests."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("STREAMVEM_")}
    return inherited | {"no_proxy": "*"} | (extra or {})


def run_command(*arguments, env=None, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, env=environment(env), capture_output=True, text=True, check=False, **options)


class Server:
    """`streamvem serve` or `demo` on a free port. `http` is a client for it, and `log` is its standard error."""

    def __init__(self, *arguments, env=None, ready=True, verify=True, stdout=subprocess.DEVNULL):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        with self._log.open("w") as log:
            command = [*COMMAND, *map(str, arguments), "--port", "0"]
            self.process = subprocess.Popen(command, env=environment(env), stdout=stdout, stderr=log)
        self.http = httpx.Client(timeout=60, verify=verify, trust_env=False)
        try:
            self.url = self.http.base_url = self.wait_for_log(r"Listen at (\S+)/ ")[1]
            self.wait_for_log("The engine is ready")
            if ready:
                self.wait_until_ready()
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_log(self, pattern):
        wait_for(lambda: re.search(pattern, self.log) or self.process.poll() is not None, COMPILE_TIMEOUT_S)
        found = re.search(pattern, self.log)
        assert found, self.log
        return found

    def wait_until_ready(self, ready=True):
        wait_for(lambda: self.http.get("/readyz").is_success == ready)

    def status(self):
        return self.http.get("/v1/status").raise_for_status().json()

    def socket(self, path, **options):
        return connect(self.url.replace("http", "ws") + path, proxy=None, close_timeout=0.1, **options)

    def close(self):
        """Stops it, and fails if it ever logged a traceback."""
        self.http.close()
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            log = self.log
            self._folder.cleanup()
        assert "Traceback" not in log, log
