"""WS /v1/enhance: the client's own array in, enhanced mono out."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from fastapi import WebSocket

from streamvem.dsp import pcm
from streamvem_service.api.connection import Connection, SocketQuery, bad_request
from streamvem_service.api.format_check import wrong_format
from streamvem_service.api.shared import Running, own_fields, settings_in
from streamvem_service.config import changed
from streamvem_service.messages import Notice, Ready, SettingsChanged, StatusReport, StreamError, Summary, Update
from streamvem_service.metered import MeteredEnhancer
from streamvem_service.options import Channels, SampleRate

T = TypeVar("T")

# A long message is enhanced in pieces, so that other streams get their turn in between.
_PIECE_BYTES = 2**17
_PIECE_SAMPLES = 8192


class EnhanceQuery(SocketQuery):
    """The client's format. Any setting may be in the query too."""

    sample_rate: SampleRate
    channels: Channels


async def enhance_socket(socket: WebSocket, service: Running) -> None:
    """Enhances one client's stream."""
    await Connection(socket, service).serve(service.streams, _converse)


async def _converse(connection: Connection) -> None:
    given, service = connection.socket.query_params, connection.service
    try:
        query = EnhanceQuery.model_validate(own_fields(given, EnhanceQuery))
        settings = settings_in(given, EnhanceQuery, service.live.settings, query.channels)
        enhancer = await asyncio.to_thread(MeteredEnhancer, query.channels, query.sample_rate, settings)
    except ValueError as error:
        raise bad_request(error) from None
    await _Stream(connection, query, enhancer).run()


class _Stream:
    """It reads a message only when the one before is answered, so a fast sender is held back and loses nothing."""

    def __init__(self, connection: Connection, query: EnhanceQuery, enhancer: MeteredEnhancer) -> None:
        self._connection = connection
        self._query = query
        self._enhancer = enhancer
        self._decoder = pcm.Decoder(query.encoding, query.channels)
        self._piece_bytes = min(_PIECE_BYTES, _PIECE_SAMPLES * self._decoder.frame_bytes)
        self._suspicion: str | None = None
        self._warned = False

    async def run(self) -> None:
        connection, enhancer = self._connection, self._enhancer
        await connection.send(
            Ready(
                stream_id=connection.id,
                sample_rate=enhancer.sample_rate,
                channels=1,
                encoding=self._query.encoding,
                settings=enhancer.settings,
                latency_ms=enhancer.latency_ms,
            )
        )
        while True:
            try:
                message = await connection.receive(connection.service.limits.idle_timeout_s)
            except StreamError:
                await self._finish()
                raise
            if isinstance(message, bytes):
                await self._enhance(message)
            elif isinstance(message, Update):
                await self._update(message)
            elif message.type == "end":
                return await self._finish()

    async def _enhance(self, data: bytes) -> None:
        connection, metrics = self._connection, self._connection.service.metrics
        for start in range(0, len(data), self._piece_bytes):
            began = time.perf_counter()
            enhanced = await self._off_loop(partial(self._process, data[start : start + self._piece_bytes]))
            metrics.block_seconds.observe(time.perf_counter() - began)
            await connection.send(enhanced)
        metrics.streamed_seconds.inc(len(data) / self._decoder.frame_bytes / self._query.sample_rate)
        if self._suspicion and not self._warned:
            self._warned = True
            await connection.send(Notice(code="wrong_format", message=self._suspicion))
        if connection.status_is_due(self._query):
            await connection.send(StatusReport(**dict(self._enhancer.report())))

    def _process(self, data: bytes) -> bytes:
        audio = self._decoder.decode(data)
        self._suspicion = self._suspicion or wrong_format(data, audio, self._query.encoding)
        return pcm.encode(self._enhancer.timed_process(audio), self._query.encoding)

    async def _update(self, update: Update) -> None:
        try:
            settings = changed(self._enhancer.settings, update.settings)
            await self._off_loop(partial(self._enhancer.update, **settings.model_dump()))
        except ValueError as error:
            await self._connection.reject_update(error)
        else:
            await self._connection.send(
                SettingsChanged(settings=self._enhancer.settings, latency_ms=self._enhancer.latency_ms)
            )

    async def _finish(self) -> None:
        send = self._connection.send
        await send(pcm.encode(await self._off_loop(self._enhancer.flush), self._query.encoding))
        if left := len(self._decoder.leftover):
            message = f"The last {left} bytes are less than a frame. Check `channels` and `encoding`."
            await send(Notice(code="partial_frame", message=message))
        status = self._enhancer.status()
        await send(Summary(samples_in=status.samples_in, samples_out=status.samples_out, dropped_samples=0))

    def _off_loop(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._connection.service.engines, work)
