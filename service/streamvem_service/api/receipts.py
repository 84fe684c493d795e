"""Learns how far a websocket client has really read.

Socket buffers can hide minutes of audio from the sender. A client answers a ping only when it has read up to it, so
pings that carry a position serve as receipts, with no help from the client's own code. ASGI has no pings, hence a
subclass of uvicorn's protocol.
"""

import struct
import time

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame
from websockets.http11 import Request
from websockets.protocol import State

EXTENSION = "streamvem.receipts"

_POSITION = struct.Struct("!Q")


class ReceiptProtocol(WebSocketsSansIOProtocol):
    """Found in the websocket's `scope["extensions"]`."""

    confirmed = 0
    confirmed_at = 0.0

    def ask_for_receipt(self, position: int) -> None:
        """`confirmed` becomes `position` once the client has read everything sent so far."""
        if self.conn.state is State.OPEN and not self.transport.is_closing():
            self.conn.send_ping(_POSITION.pack(position))
            self.transport.write(b"".join(self.conn.data_to_send()))

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        self.confirmed_at = time.monotonic()
        if hasattr(self, "scope"):
            self.scope["extensions"][EXTENSION] = {"protocol": self}

    def handle_pong(self, event: Frame) -> None:
        super().handle_pong(event)
        if len(event.data) == _POSITION.size:
            (self.confirmed,) = _POSITION.unpack(event.data)
            self.confirmed_at = time.monotonic()
