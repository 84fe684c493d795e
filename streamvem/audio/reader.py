"""What every open recording offers, whatever it comes from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from streamvem.dsp.pcm import Encoding, Samples

_BLOCK_VALUES = 2**18


class AudioFileError(ValueError):
    """A file that cannot be read or written as audio."""


class AudioReader(ABC):
    """An open recording. Get one from `open_audio`."""

    name: str
    sample_rate: int
    channels: int
    encoding: Encoding  # The one that keeps this recording's precision.
    expected_samples: int | None = None  # If the header says. Some formats only estimate it.
    piped: bool = False  # It cannot be read again, and may be live.

    @abstractmethod
    def blocks(self, samples: int | None = None) -> Iterator[Samples]:
        """The audio in blocks shaped (samples, channels), of which the last may be shorter.

        Without `samples`, a file gives large blocks and a pipe gives what has arrived.
        """

    @property
    def large_block(self) -> int:
        return max(_BLOCK_VALUES // self.channels, 1)


def cut_short(name: str, found_s: float, declared_s: float | None) -> AudioFileError:
    whole = f"of the {declared_s:.2f} s that its header gives" if declared_s else "and ends in mid-block"
    return AudioFileError(
        f"{name} is truncated: it holds {found_s:.2f} s {whole}. "
        "Copy it again, or use what is left with `cat FILE | streamvem enhance - OUT`."
    )
