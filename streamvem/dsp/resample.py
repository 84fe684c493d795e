"""Sample-rate conversion, by soxr."""

import soxr

from streamvem.dsp.pcm import Samples


def resample(audio: Samples, from_rate: int, to_rate: int) -> Samples:
    """A whole recording at another rate, aligned with the original."""
    converted: Samples = audio if from_rate == to_rate else soxr.resample(audio, from_rate, to_rate)
    return converted


class Resampler:
    """Converts a live stream, block by block, at a ratio that may be trimmed by up to `max_trim` while it runs."""

    def __init__(self, from_rate: int, to_rate: int, channels: int, max_trim: float = 0.0) -> None:
        self.from_rate = from_rate
        self.to_rate = to_rate
        self._stream = None
        if max_trim or from_rate != to_rate:
            # The variable-rate engine holds back a steady 15 ms; the others hold up to 60 ms and emit in bursts.
            self._stream = soxr.ResampleStream(from_rate * (1 + max_trim), to_rate, channels, vr=True)

    def process(self, block: Samples, trim: float = 0.0) -> Samples:
        """The samples that are ready. A `trim` of 0.001 plays the block 0.1% faster."""
        if self._stream is None:
            return block
        self._stream.set_io_ratio(self.from_rate * (1 + trim), self.to_rate)
        converted: Samples = self._stream.resample_chunk(block)
        return converted
