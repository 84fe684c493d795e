"""Enhancing a recording block by block, for the command line and HTTP alike."""

from collections.abc import Callable
from contextlib import closing
from typing import IO

from streamvem import Settings
from streamvem.audio.files import AudioReader, AudioWriter, StreamFormat
from streamvem.dsp.pcm import Encoding
from streamvem.recording import processor_for


def enhance_file(
    reader: AudioReader,
    target: IO[bytes],
    file_format: StreamFormat,
    encoding: Encoding | None,
    settings: Settings,
    on_block: Callable[[int], None],
) -> None:
    """Writes the enhanced recording to `target`. `on_block` gets each block's length, and may raise to stop.

    Batch mode also calls it with 0 while it works on a segment.
    """
    enhancer = processor_for(reader.channels, reader.sample_rate, settings, lambda: on_block(0))
    with closing(AudioWriter(target, file_format, reader.sample_rate, 1, encoding or reader.encoding)) as writer:
        for block in reader.blocks():
            writer.write(enhancer.process(block))
            on_block(len(block))
        writer.write(enhancer.flush())
