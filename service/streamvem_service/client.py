"""A small blocking client for the websockets."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import Any, Self
from urllib.parse import urlencode

from numpy.typing import ArrayLike
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import connect

from streamvem.dsp import pcm
from streamvem.dsp.pcm import Encoding, Samples
from streamvem.samples import as_block
from streamvem_service.options import DEFAULT_URL

Message = dict[str, Any]

_MESSAGE_BYTES = 2**17


class ServiceError(OSError):
    """The service refused the stream, ended it, or cannot be reached. `code` is the protocol's, or `connection`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class _Socket:
    """Iterating gives the audio. `ready` and `summary` are those messages, and `on_message` sees every one."""

    def __init__(
        self, url: str, path: str, token: str | None, on_message: Callable[[Message], object] | None, query: Message
    ) -> None:
        self.summary: Message | None = None
        self._on_message = on_message
        self._stack = ExitStack()
        text = {key: value if isinstance(value, str) else json.dumps(value) for key, value in query.items()}
        try:
            self._socket = self._stack.enter_context(
                connect(
                    f"{re.sub('^http', 'ws', url).rstrip('/')}{path}?{urlencode(text)}",
                    additional_headers={"Authorization": f"Bearer {token}"} if token else None,
                    compression=None,
                    ping_interval=None,  # Its pings would wait behind the audio of a fast sender.
                    max_size=None,
                )
            )
        except InvalidStatus as error:
            detail = bytes(error.response.body).decode(errors="replace")[:300]
            raise ServiceError("connection", f"{url} answered {error.response.status_code}: {detail}") from None
        except (OSError, WebSocketException) as error:
            raise ServiceError("connection", f"Cannot reach {url}: {error}. Is `streamvem serve` running?") from None
        try:
            self.ready = self._handle(self._receive())
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Hangs up, without waiting for the rest of the audio."""
        if self.summary is None:
            self._socket.close_timeout = 0  # The server's goodbye is behind audio that nobody will read.
        self._stack.close()

    def update(self, **settings: Any) -> None:
        """Asks for a change. The answer is a `settings` message, or a `bad_update` warning."""
        self._socket.send(json.dumps({"type": "update", "settings": settings}))

    def keepalive(self) -> None:
        """Keeps a paused stream open."""
        self._socket.send('{"type": "keepalive"}')

    def end(self) -> None:
        """Asks for the rest of the audio, after which iteration stops."""
        self._socket.send('{"type": "end"}')

    def __iter__(self) -> Iterator[Samples]:
        channels = self.ready["channels"]
        while (received := self._receive()) != "":
            if isinstance(received, str):
                self._handle(received)
            else:
                audio = pcm.decode(received, self.ready["encoding"], channels)
                yield audio[:, 0] if channels == 1 else audio

    def _receive(self) -> str | bytes:
        """The next message, or an empty string after a normal end."""
        try:
            return self._socket.recv()
        except ConnectionClosed as error:
            if self.summary is None:
                raise ServiceError("connection", f"The connection was lost: {error}.") from None
            return ""

    def _handle(self, text: str | bytes) -> Message:
        message: Message = json.loads(text)
        if self._on_message:
            self._on_message(message)
        if message["type"] == "error":
            raise ServiceError(message["code"], message["message"])
        if message["type"] == "summary":
            self.summary = message
        return message


class Listener(_Socket):
    """The service's live audio: blocks shaped (samples,), or (samples, 2) with `raw=True`. Keywords form the query."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        token: str | None = None,
        on_message: Callable[[Message], object] | None = None,
        **query: Any,
    ) -> None:
        super().__init__(url, "/v1/listen", token, on_message, {"encoding": "pcm_f32le", **query})


class _Sender(_Socket):
    """A socket that answers the caller's own audio."""

    _channels: int

    def send(self, block: ArrayLike) -> None:
        """Sends (samples, channels). It waits while the service is behind, so another thread must be reading."""
        data = pcm.encode(as_block(block, self._channels), self.ready["encoding"])
        for start in range(0, len(data), _MESSAGE_BYTES):
            self._socket.send(data[start : start + _MESSAGE_BYTES])

    def _answers(self, blocks: Iterable[ArrayLike]) -> Iterator[Samples]:
        failures: list[Exception] = []

        def send_all() -> None:
            with suppress(ConnectionClosed):  # The reader reports why.
                try:
                    for block in blocks:
                        self.send(block)
                except ConnectionClosed:
                    raise
                except Exception as error:
                    failures.append(error)
                self.end()

        threading.Thread(target=send_all, name="streamvem sender", daemon=True).start()
        yield from self
        if failures:
            raise failures[0]


class RemoteEnhancer(_Sender):
    """Enhances the caller's audio on the service. Other keywords are settings."""

    def __init__(
        self,
        channels: int,
        sample_rate: int,
        url: str = DEFAULT_URL,
        *,
        token: str | None = None,
        encoding: Encoding = "pcm_f32le",
        on_message: Callable[[Message], object] | None = None,
        **settings: Any,
    ) -> None:
        self._channels = channels
        query = {"channels": channels, "sample_rate": sample_rate, "encoding": encoding, **settings}
        super().__init__(url, "/v1/enhance", token, on_message, query)

    def enhance(self, blocks: Iterable[ArrayLike]) -> Iterator[Samples]:
        """Sends every block from a thread of its own, and yields the enhanced audio as it returns."""
        return self._answers(blocks)


class RemoteSeparator(_Sender):
    """Separates the talkers in the caller's audio on the service. Other keywords are settings of separation."""

    def __init__(
        self,
        channels: int,
        sample_rate: int,
        talkers: int,
        url: str = DEFAULT_URL,
        *,
        token: str | None = None,
        encoding: Encoding = "pcm_f32le",
        on_message: Callable[[Message], object] | None = None,
        **settings: Any,
    ) -> None:
        self._channels = channels
        query = {"channels": channels, "sample_rate": sample_rate, "talkers": talkers, "encoding": encoding, **settings}
        super().__init__(url, "/v1/separate", token, on_message, query)

    def __iter__(self) -> Iterator[Samples]:
        return (block.reshape(len(block), -1) for block in super().__iter__())

    def separate(self, blocks: Iterable[ArrayLike]) -> Iterator[Samples]:
        """Sends every block from a thread of its own, and yields (samples, talkers) as they return."""
        return self._answers(blocks)
