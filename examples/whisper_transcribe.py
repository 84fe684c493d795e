"""Prints what is said in an array's recording.

pip install torch transformers
python examples/whisper_transcribe.py array.wav [MODEL]
"""

import sys

from transformers import pipeline

import streamvem
from streamvem.audio.files import read

WHISPER_RATE = 16000


def main(path: str, model: str = "openai/whisper-tiny") -> None:
    audio, rate = read(path, WHISPER_RATE)
    clean = streamvem.enhance(audio, rate, output="asr")
    # Timestamps let Whisper go on past 30 seconds.
    print(pipeline("automatic-speech-recognition", model)(clean, return_timestamps=True)["text"].strip())


if __name__ == "__main__":
    main(*sys.argv[1:])
