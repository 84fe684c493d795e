"""What the service needs of a websocket that ASGI lacks, in a subclass of uvicorn's protocol.

Socket buffers can hide minutes of audio from the sender. A client answers a ping only when it has read up to it, so
pings that carry a position serve as receipts, with no help from the client's own code.

Messages take a short way, since ASGI's layers and timeouts cost as much as a stream's engine. And until its first
message is read, a connection can move to another process.
"""

import asyncio
import os
import socket
import struct
import time
from collections.abc import Iterable
from typing import Any

import uvicorn
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol

from streamvem_service.api.relay import Relay
from streamvem_service.config.options import Limits

EXTENSION = "streamvem.protocol"
WOKEN = "streamvem.woken"

_POSITION = struct.Struct("!Q")
_SLICE_BYTES = 2**14
_LONGEST_PARSE_S = 0.002


def uvicorn_options(limits: Limits) -> dict[str, Any]:
    return {
        "ws": SocketProtocol,
        "ws_per_message_deflate": False,
        # Up to twice the limit, a message gets our explanation; past that it is cut off unread.
        "ws_max_size": 2 * limits.max_message_bytes,
        # A fast sender's pongs wait behind its audio, so the idle timeout finds dead peers instead.
        "ws_ping_timeout": None,
        "log_config": None,
        "log_level": "warning",  # Its own lines show each query, where a client might have put the token.
    }


def config_without_routes(limits: Limits) -> uvicorn.Config:
    """For connections that are taken over, and so never reach an application."""

    async def application(_scope: object, _receive: object, _send: object) -> None:
        pass

    config = uvicorn.Config(application, **uvicorn_options(limits))
    config.load()
    return config


class SocketProtocol(WebSocketsSansIOProtocol):
    """Found in the websocket's `scope["extensions"]`. Binary messages that wait are joined, up to `join_bytes`."""

    confirmed = 0
    confirmed_at = 0.0
    join_bytes = 0
    _heard: bytearray | None = None  # since the handshake, while it may still move
    _newest: dict[str, Any] | None = None
    _unparsed = b""
    _relay_ended: asyncio.Event | None = None

    def ask_for_receipt(self, position: int) -> None:
        """`confirmed` becomes `position` once the client has read everything sent so far."""
        if self._is_open():
            self.conn.send_ping(_POSITION.pack(position))
            self._flush()

    def write(self, messages: Iterable[bytes | str]) -> bool:
        """However full the buffers are. False if the socket is closed."""
        if not self._is_open():
            return False
        for message in messages:
            if isinstance(message, str):
                self.conn.send_text(message.encode())
            else:
                self.conn.send_binary(message)
        self._flush()
        return True

    def wake(self) -> None:
        """Makes `receive` return a message of the type `WOKEN`."""
        self._newest = None
        self.queue.put_nowait({"type": WOKEN})  # type: ignore[arg-type, misc]

    async def receive(self) -> Any:
        message = await self.queue.get()
        if self.read_paused and self.queue.empty():
            self.read_paused = False
            if not self._unparsed:
                self.transport.resume_reading()
        return message

    def stay(self) -> None:
        """It will not be handed over."""
        self._heard = None

    async def hand_over(self) -> tuple[socket.socket, bytes] | None:
        """The arguments for `take_over`, or None if the client has gone. No message can be written here after this."""
        inner = None
        if self.scheme == "wss":
            ours, link = socket.socketpair()
            inner, _ = await self.loop.connect_accepted_socket(lambda: Relay(self.transport), ours)
        if self.transport.is_closing() or self.conn.state is not State.OPEN:
            if inner:
                link.close()
            return None
        heard, self._heard, self._unparsed = bytes(self._heard or b""), None, b""
        self.close_sent, self.conn.state = True, State.CLOSED
        self.stop_keepalive()
        if inner:
            self._relay_ended = asyncio.Event()
            self.transport.set_protocol(Relay(inner, self.connection_lost))
            self.transport.resume_reading()
        else:
            link = socket.socket(fileno=os.dup(self.transport.get_extra_info("socket").fileno()))
            self.transport.close()  # The connection lives on in the copy.
        return link, heard

    async def take_over(self, link: socket.socket, heard: bytes) -> None:
        """Goes on with a connection whose handshake another process made."""
        self.conn = ServerProtocol(state=State.OPEN, max_size=self.config.ws_max_size)
        self.handshake_initiated = self.handshake_complete = True
        self._unparsed = heard
        await self.loop.connect_accepted_socket(lambda: self, link)
        self.start_keepalive()
        self._parse()

    async def close(self, code: int, reason: str) -> None:
        """If it is a relay, it waits for the other process to do so."""
        if self._relay_ended:
            await self._relay_ended.wait()
        elif self._is_open():
            await self.send({"type": "websocket.close", "code": code, "reason": reason})

    def connection_lost(self, exc: Exception | None) -> None:
        if self._relay_ended:
            self._relay_ended.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._heard is not None:
            self._heard += data
        if len(data) <= _SLICE_BYTES and not self._unparsed:
            return super().data_received(data)
        self._unparsed += data
        return self._parse()

    def send_receive_event_to_app(self) -> None:
        """Audio that has fallen behind costs less in longer blocks, and so catches up.

        Reading pauses only once a second message waits, since that takes system calls.
        """
        if self.curr_msg_data_type == "text" or self.close_sent:
            self._newest = None
            return super().send_receive_event_to_app()
        data, self.data = bytes(self.data), b""
        if not self.queue.empty():
            if self._newest and len(self._newest["bytes"]) + max(len(data), 1) <= self.join_bytes:
                self._newest["bytes"] += data
                return None
            self.read_paused = True
            self.transport.pause_reading()
        self._newest = {"type": "websocket.receive", "bytes": data}
        return self.queue.put_nowait(self._newest)  # type: ignore[arg-type]

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        self.confirmed_at, self._heard = time.monotonic(), bytearray()
        if hasattr(self, "scope"):
            self.scope["extensions"][EXTENSION] = {"protocol": self}

    def handle_pong(self, event: Frame) -> None:
        super().handle_pong(event)
        if len(event.data) == _POSITION.size:
            (self.confirmed,) = _POSITION.unpack(event.data)
            self.confirmed_at = time.monotonic()

    def _parse(self) -> None:
        """A little at a time, since one read can hold tens of thousands of tiny messages."""
        data, done, deadline = self._unparsed, 0, time.monotonic() + _LONGEST_PARSE_S
        if not data:
            return
        while done < len(data) and not self.transport.is_closing() and not (done and time.monotonic() > deadline):
            super().data_received(data[done : (done := done + _SLICE_BYTES)])
        self._unparsed = data[done:]
        if self.transport.is_closing():
            return
        if self._unparsed:
            self.transport.pause_reading()
            self.loop.call_soon(self._parse)
        elif not self.read_paused:
            self.transport.resume_reading()

    def _flush(self) -> None:
        if (data := b"".join(self.conn.data_to_send())) and not self.transport.is_closing():
            self.transport.write(data)

    def _is_open(self) -> bool:
        return self.conn.state is State.OPEN and not self.transport.is_closing()
