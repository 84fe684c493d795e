"""Enhances a 16-bit WAV file with nothing but the `websockets` package: a model for a client in any language.

python examples/bare_websocket.py IN.wav OUT.wav [ws://127.0.0.1:8000]
"""

import asyncio
import json
import sys
import wave

from websockets.asyncio.client import ClientConnection, connect


async def send(socket: ClientConnection, recording: wave.Wave_read) -> None:
    while audio := recording.readframes(4096):
        await socket.send(audio)
    await socket.send(json.dumps({"type": "end"}))


async def main(source: str, target: str, url: str = "ws://127.0.0.1:8000") -> None:
    with wave.open(source) as recording, open(target, "xb") as file, wave.open(file, "wb") as result:  # noqa: PTH123
        result.setparams(recording.getparams()._replace(nchannels=1))
        query = f"sample_rate={recording.getframerate()}&channels={recording.getnchannels()}&encoding=pcm_s16le"
        async with connect(f"{url}/v1/enhance?{query}") as socket:
            # Read while sending: the service holds back a client that does not take its replies.
            sender = asyncio.create_task(send(socket, recording))
            async for message in socket:
                if isinstance(message, bytes):
                    result.writeframes(message)
                elif (notice := json.loads(message))["type"] in ("warning", "error", "summary"):
                    print(notice)
            await sender


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
