"""Reading a websocket's messages without the project's own client."""

import json

from websockets.exceptions import ConnectionClosed

TIMEOUT_S = 60


def receive_until(socket, kind, audio=None):
    """The next text message of that type. Audio on the way is added to the bytearray `audio`."""
    while True:
        message = socket.recv(TIMEOUT_S)
        if isinstance(message, str):
            if (parsed := json.loads(message))["type"] == kind:
                return parsed
        elif audio is not None:
            audio += message


def receive_all(socket):
    """The audio, the last message of each type, and the close code."""
    audio, messages = bytearray(), {}
    try:
        while True:
            message = socket.recv(TIMEOUT_S)
            if isinstance(message, str):
                messages[json.loads(message)["type"]] = json.loads(message)
            else:
                audio += message
    except ConnectionClosed as closed:
        return bytes(audio), messages, closed.rcvd and closed.rcvd.code


def send_json(socket, kind, **fields):
    socket.send(json.dumps({"type": kind, **fields}))
