"""POST /v1/enhance: a file in, a file out."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from streamvem import Settings
from streamvem.audio.files import AudioFileError, FileFormat, open_audio
from streamvem.dsp.pcm import Encoding
from streamvem_service.api.errors import bad_values, documented
from streamvem_service.api.shared import Running, openapi_fields, own_fields, settings_in
from streamvem_service.enhance_file import enhance_file
from streamvem_service.messages import StreamError
from streamvem_service.service import Service

router = APIRouter()

_MEDIA_TYPES: dict[FileFormat, str] = {
    "wav": "audio/wav",
    "flac": "audio/flac",
    "ogg": "audio/ogg",
    "opus": "audio/ogg",
    "mp3": "audio/mpeg",
    "m4a": "audio/mp4",
}
_BINARY = {"type": "string", "format": "binary"}
_PIECE_BYTES = 2**20


class UploadQuery(BaseModel):
    """The result's format. Any setting may be in the query too."""

    format: FileFormat = Field("wav", description="The result's file format.")
    encoding: Encoding | None = Field(None, description="For WAV and FLAC. Unset, it keeps the upload's precision.")


async def _resources(service: Running) -> AsyncIterator[AsyncExitStack]:
    """Holds a slot and the temporary files until the response has been sent."""
    async with AsyncExitStack() as stack:
        stack.enter_context(service.uploads.take())
        yield stack


@router.post(
    "/v1/enhance",
    tags=["Audio"],
    summary="Enhance a file",
    response_class=StreamingResponse,
    responses={
        200: {"description": "The enhanced file.", "content": {kind: {} for kind in _MEDIA_TYPES.values()}},
        **documented(400, 408, 413, 415, 422, 429, 503),
    },
    openapi_extra={
        "parameters": [
            {"name": name, "in": "query", "description": schema.get("description", ""), "schema": schema}
            for name, schema in (openapi_fields(UploadQuery) | openapi_fields(Settings)).items()
        ],
        "requestBody": {
            "required": True,
            "content": {
                "application/octet-stream": {"schema": _BINARY},
                "multipart/form-data": {
                    "schema": {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
                },
            },
        },
    },
)
async def enhance_upload(
    request: Request, service: Running, resources: Annotated[AsyncExitStack, Depends(_resources)]
) -> StreamingResponse:
    """Takes a recording with one channel for each microphone. Returns mono at the same rate and length."""
    with bad_values("query", request.query_params):
        query = UploadQuery.model_validate(own_fields(request.query_params, UploadQuery))
        settings = settings_in(request.query_params, UploadQuery, service.live.settings)
    source = await _receive(request, resources)
    result = resources.enter_context(TemporaryFile())  # noqa: SIM115
    await service.wait_until_started()
    abandoned = threading.Event()
    # The body is complete, so the only message left is that the client has gone.
    disconnect = asyncio.ensure_future(request.receive())
    disconnect.add_done_callback(lambda _: abandoned.set())
    try:
        with bad_values("query", request.query_params):
            await asyncio.to_thread(_enhance, service, source, result, query, settings, abandoned)
    finally:
        disconnect.cancel()
    headers = {
        "Content-Length": str(result.seek(0, 2)),
        "Content-Disposition": f'attachment; filename="enhanced.{query.format}"',
    }
    result.seek(0)
    return StreamingResponse(iter(partial(result.read, _PIECE_BYTES), b""), 200, headers, _MEDIA_TYPES[query.format])


async def _receive(request: Request, resources: AsyncExitStack) -> IO[bytes]:
    if request.headers.get("content-type", "").startswith("multipart/form-data"):
        form = await resources.enter_async_context(request.form(max_files=1, max_fields=0))
        upload = next(iter(form.values()), None)
        if not isinstance(upload, UploadFile):
            raise AudioFileError("The form has no file. Send one, or send the audio as the whole body.")
        return upload.file
    file = resources.enter_context(TemporaryFile())  # noqa: SIM115
    async for piece in request.stream():
        await asyncio.to_thread(file.write, piece)
    file.seek(0)
    return file


def _enhance(
    service: Service,
    source: IO[bytes],
    result: IO[bytes],
    query: UploadQuery,
    settings: Settings,
    abandoned: threading.Event,
) -> None:
    minutes = service.limits.max_upload_minutes
    done = 0

    def check_length(samples: int) -> None:
        if samples > 60 * minutes * reader.sample_rate:
            raise StreamError(
                "too_large", f"The upload is over {minutes:g} minutes long. Split it, or raise max_upload_minutes."
            )

    def on_block(samples: int) -> None:
        nonlocal done
        done += samples
        service.metrics.uploaded_seconds.inc(samples / reader.sample_rate)
        check_length(done)
        if abandoned.is_set():
            raise ClientDisconnect
        if service.closing:
            raise StreamError("shutting_down", "The service shut down before it finished. Send the file again.")

    with open_audio(source, "The upload") as reader:
        check_length(reader.expected_samples or 0)
        enhance_file(reader, result, query.format, query.encoding, settings, on_block)
