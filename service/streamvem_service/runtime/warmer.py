"""Gets the kernels that live enhancement does not need ready, once the service is."""

import logging
import os
import subprocess
import sys
import threading
import time

from streamvem.warm import PARTS, Part, load_cached

logger = logging.getLogger(__name__)

_QUIET_S = 3.0  # The source and the first clients go first.
_POLL_S = 0.05
_LOWEST_PRIORITY = 19


class Warmer:
    """What the cache lacks is compiled in a child process, since a compiler here would take the GIL from live audio.

    The child has the lowest priority, unless a client waits for it.
    """

    def __init__(self) -> None:
        self.warm: set[Part] = set()
        self._wanted: set[Part] = set()
        self._stopped = False
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._run, name="warm", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def hurry(self, part: Part) -> None:
        """Puts a part ahead of those that nobody waits for."""
        self._wanted.add(part)
        self._woken.set()

    def stop(self) -> None:
        """Ends the child. The kernels that it has finished stay in the cache."""
        self._stopped = True
        self._woken.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        self._woken.wait(_QUIET_S)
        while not self._stopped and (cold := [part for part in PARTS if part not in self.warm]):
            part = max(cold, key=self._wanted.__contains__)
            try:
                if not load_cached(part) and not self._compile(part):
                    continue
            except Exception:
                logger.exception("Cannot prepare the kernels for %s, so their first client will", part)
            self.warm.add(part)
        if not self._stopped:
            logger.info("Batch mode and separation are ready")

    def _compile(self, part: Part) -> bool:
        """False if it had to give way."""
        awaited = part in self._wanted
        logger.info("Compiling the kernels for %s %s", part, "for a client" if awaited else "in the background")
        command = [sys.executable, "-P", "-m", "streamvem.warm", part]
        nowhere = subprocess.DEVNULL  # Our standard output may be audio.
        # In a group of its own, since Ctrl+C is for the service.
        with subprocess.Popen(command, stdin=nowhere, stdout=nowhere, process_group=0) as child:
            if not awaited and sys.platform != "win32":
                os.setpriority(os.PRIO_PROCESS, child.pid, _LOWEST_PRIORITY)
            while child.poll() is None:
                if self._stopped or (not awaited and self._wanted - self.warm):
                    child.kill()
                    return False
                time.sleep(_POLL_S)
        load_cached(part)
        return True
