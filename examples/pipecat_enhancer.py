"""A Pipecat processor that enhances the user's audio, and a pipeline that tries it on a file.

pip install pipecat-ai
python examples/pipecat_enhancer.py array.wav clean.wav
"""

import asyncio
import sys
from pathlib import Path
from typing import Any

import numpy as np
from pipecat.frames.frames import EndFrame, Frame, InputAudioRawFrame, StartFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.workers.runner import WorkerRunner

import streamvem
from streamvem.audio import files
from streamvem.dsp import pcm


class ArrayEnhancer(FrameProcessor):
    """Goes straight after `transport.input()`, and makes its frames clean mono. Keywords are streamvem's settings.

    It is no `audio_in_filter`, since a filter neither learns the channel count nor can change it.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._settings = {"output": "asr", **settings}
        self._enhancer: streamvem.Enhancer | None = None

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, StartFrame):
            await asyncio.to_thread(streamvem.warm_up)
        elif isinstance(frame, InputAudioRawFrame):
            self._enhancer = self._enhancer or streamvem.Enhancer(
                frame.num_channels, frame.sample_rate, **self._settings
            )
            clean = self._enhancer.process(pcm.decode(frame.audio, "pcm_s16le", frame.num_channels))
            if not len(clean):
                return
            frame.audio, frame.num_channels, frame.num_frames = pcm.encode(clean, "pcm_s16le"), 1, len(clean)
        elif isinstance(frame, EndFrame) and self._enhancer:
            rest = pcm.encode(self._enhancer.flush(), "pcm_s16le")
            await self.push_frame(InputAudioRawFrame(rest, self._enhancer.sample_rate, 1))
        await self.push_frame(frame, direction)


class Collector(FrameProcessor):
    """Stands where voice detection and speech recognition would."""

    def __init__(self) -> None:
        super().__init__()
        self.heard: list[pcm.Samples] = []

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, InputAudioRawFrame):
            self.heard.append(pcm.decode(frame.audio, "pcm_s16le", frame.num_channels))
        await self.push_frame(frame, direction)


async def run(source: str) -> tuple[pcm.Samples, int]:
    collector = Collector()
    worker = PipelineWorker(Pipeline([ArrayEnhancer(), collector]), enable_rtvi=False)
    with files.open_audio(source) as reader:
        for block in reader.blocks(reader.sample_rate // 50):
            audio = pcm.encode(block, "pcm_s16le")
            await worker.queue_frame(InputAudioRawFrame(audio, reader.sample_rate, reader.channels))
    await worker.queue_frame(EndFrame())
    runner = WorkerRunner()
    await runner.add_workers(worker)
    await runner.run()
    return np.concatenate(collector.heard), reader.sample_rate


def main(source: str, target: str) -> None:
    if Path(target).exists():
        sys.exit(f"{target} exists. Choose another name for the result.")
    files.write(target, *asyncio.run(run(source)))


if __name__ == "__main__":
    main(*sys.argv[1:])
