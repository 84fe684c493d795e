"""What a client has given to its stream, kept until the answer is in, so that another replica can take over."""

import threading
from collections import deque
from dataclasses import dataclass

from streamvem_service.client.playback import QueuedPlayback
from streamvem_service.protocol.messages import Play

_MOST_UNSENT_BYTES = 2**24
_MOST_JOINED_BYTES = 2**14


@dataclass(frozen=True)
class _Entry:
    message: bytes | str | Play
    start: int
    end: int
    kind: str

    @property
    def size(self) -> int:
        return len(self.message.audio if isinstance(self.message, Play) else self.message)


class Backlog:
    """The caller puts messages in, the writer of the present connection takes them, and the reader forgets them."""

    def __init__(self, sample_rate: int) -> None:
        self.samples = 0
        self._sample_rate = sample_rate
        self._playback = QueuedPlayback()  # from the entries that are forgotten
        self._sent: deque[_Entry] = deque()
        self._unsent: deque[_Entry] = deque()
        self._unsent_bytes = 0
        self._writer: object = None
        self._closed = False
        self._changed = threading.Condition()

    def put(self, kind: str, message: bytes | str | Play, samples: int = 0) -> bool:
        """Waits while much is unsent. False if the stream is over."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._unsent_bytes < _MOST_UNSENT_BYTES)
            if not self._closed:
                self._unsent.append(_Entry(message, self.samples, self.samples + samples, kind))
                self._unsent_bytes += self._unsent[-1].size
                self.samples += samples
                self._changed.notify_all()
            return not self._closed

    def take(self, writer: object) -> bytes | str | None:
        """Waits for the next message. None once the stream is over, or has another writer.

        Short blocks of audio that wait are joined, since a message costs more than their samples.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._unsent or self._writer is not writer)
            if self._writer is not writer:
                return None
            message = self._take_next()
            if isinstance(message, bytes):
                blocks, room = [message], _MOST_JOINED_BYTES - len(message)
                while self._unsent and isinstance(block := self._unsent[0].message, bytes) and len(block) <= room:
                    self._take_next()
                    blocks.append(block)
                    room -= len(block)
                message = b"".join(blocks)
            self._changed.notify_all()
        return message.model_dump_json() if isinstance(message, Play) else message

    def forget_before(self, sample: int) -> None:
        with self._changed:
            while self._sent and self._sent[0].end < sample:
                entry = self._sent.popleft()
                if isinstance(entry.message, Play):
                    self._playback.put(entry.message, entry.start / self._sample_rate)
                elif entry.kind == "stop_playing":
                    self._playback.clear()

    def forget_update(self) -> None:
        """The service has answered the oldest one."""
        with self._changed:
            if answered := next((entry for entry in self._sent if entry.kind == "update"), None):
                self._sent.remove(answered)

    def restart(self, writer: object) -> int:
        """Gives all that is kept to a new writer. Returns the index of its first sample."""
        with self._changed:
            self._unsent.extendleft(reversed(self._sent))
            self._sent.clear()
            first = self._unsent[0].start if self._unsent else self.samples
            queued = self._playback.after(first / self._sample_rate)
            self._unsent.extendleft(_Entry(play, first, first, "play") for play in reversed(queued))
            self._playback.clear()
            self._unsent_bytes = sum(entry.size for entry in self._unsent)
            self._writer = None if self._closed else writer
            self._changed.notify_all()
            return first

    def close(self) -> None:
        with self._changed:
            self._closed, self._writer = True, None
            self._changed.notify_all()

    def _take_next(self) -> bytes | str | Play:
        self._sent.append(entry := self._unsent.popleft())
        self._unsent_bytes -= entry.size
        return entry.message
