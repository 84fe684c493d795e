"""Notices audio that is not in the format that the client declared, which would otherwise be nonsense in silence."""

import numpy as np

from streamvem.dsp.pcm import Encoding, Samples

_FILE_SIGNATURES = {b"RIFF": "WAV", b"OggS": "Ogg", b"fLaC": "FLAC", b"\x1a\x45\xdf\xa3": "WebM"}
_LOUDEST_FLOAT = 16.0


def wrong_format(data: bytes, audio: Samples, encoding: Encoding) -> str | None:
    """What seems to be wrong with a message, if anything."""
    if kind := _FILE_SIGNATURES.get(data[:4]):
        return f"This looks like a {kind} file. Send raw PCM with no header, or POST the file to the same path."
    if encoding == "pcm_f32le" and audio.size and not np.abs(audio).max() <= _LOUDEST_FLOAT:
        return "Samples are NaN or far past full scale, which is 1.0. Scale them, or declare an integer encoding."
    return None
