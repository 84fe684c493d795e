"""The reading side of a websocket, on a real socket."""

import asyncio
import socket

from uvicorn.server import ServerState
from websockets.frames import Frame, Opcode

from streamvem_service.api.websocket import SocketProtocol, config_without_routes
from streamvem_service.config.options import Limits


def as_frame(message):
    if isinstance(message, Frame):
        return message
    return Frame(Opcode.TEXT, message.encode()) if isinstance(message, str) else Frame(Opcode.BINARY, message)


def read(messages, count, join_bytes):
    """The first `count` that the service gets of `messages`, and how many waited when it first could do other work."""

    async def main():
        protocol = SocketProtocol(config_without_routes(Limits()), ServerState(), {})
        protocol.join_bytes, (ours, theirs) = join_bytes, socket.socketpair()
        with theirs:
            await protocol.take_over(ours, b"".join(as_frame(each).serialize(mask=True) for each in messages))
            waiting, received = protocol.queue.qsize(), [await protocol.receive() for _ in range(count)]
            protocol.transport.close()
        return [each.get("text") or each["bytes"] for each in received], waiting

    return asyncio.run(main())


def test_audio_that_waits_is_joined_up_to_the_limit_and_never_across_a_request():
    sent = [b"a", b"bc", b"d", b"ef", "update", b"g", b"", b"h", b"longer"]
    assert read(sent, 5, 4)[0] == [b"abcd", b"ef", "update", b"gh", b"longer"]


def test_a_message_in_fragments_arrives_whole_and_as_bytes():
    sent = [Frame(Opcode.BINARY, b"a", fin=False), Frame(Opcode.CONT, b"b", fin=False), Frame(Opcode.CONT, b"c"), b"d"]
    assert [(type(each), each) for each in read(sent, 2, 0)[0]] == [(bytes, b"abc"), (bytes, b"d")]


def test_a_flood_of_tiny_messages_is_read_in_parts_and_whole():
    sent = [bytes([index % 256]) for index in range(20000)]
    received, at_first = read(sent, len(sent), 0)
    assert received == sent
    assert 0 < at_first < len(sent)
