"""The scenes that the quality and word-error benchmarks share, from any folders of speech and noise."""

import argparse
import functools
import json
from pathlib import Path

import numpy as np

from streamvem import enhance
from streamvem.audio.files import read
from streamvem.evaluation.studio import Studio, at_snr, ring, row
from tests.benchmarks import peers

RATE = 16000
STUDIOS = {
    "8 diffuse": Studio(ring(8, 0.08), t60=0.4),
    "8 point": Studio(ring(8, 0.08), t60=0.4),
    "4 mixed": Studio(ring(4, 0.032), t60=0.3),
    "2 point": Studio(row(2, 0.12), t60=0.3),
    "walking": Studio(row(8, 0.05), t60=0.2),
    "turns": Studio(ring(6, 0.046), t60=0.35),
    "quiet": Studio(ring(4, 0.032), t60=0.3),
}


def arguments(description, systems):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("speech", type=Path, help="a folder of clean speech, one talker a file, a minute or more each")
    parser.add_argument("noise", type=Path, help="a folder of noise")
    parser.add_argument("systems", nargs="*", default=systems, help="raw, rnnoise, deepfilternet, default, or a=1,b=2")
    return parser.parse_args()


def settings_named(name):
    pairs = [] if name == "default" else [pair.split("=") for pair in name.split(",")]
    return {key: json.loads(value) if value[0].isdigit() else value for key, value in pairs}


def system(name):
    known = {"raw": lambda audio: audio[:, 0], "rnnoise": peers.rnnoise, "deepfilternet": peers.deepfilternet}
    return known.get(name) or functools.partial(enhance, sample_rate=RATE, **settings_named(name))


class Suite:
    def __init__(self, speech, noise, seconds):
        self.voices, self.noises = ([read(p, RATE)[0][:, 0] for p in sorted(f.iterdir())] for f in (speech, noise))
        self.samples = seconds * RATE

    def cut(self, rng, clips, index):
        clip = clips[index % len(clips)]
        cut = clip.take(rng.integers(len(clip)) + np.arange(self.samples), mode="wrap")
        return cut * np.float32(0.03 / cut.std())

    def parts(self, group, index):
        """The speech at each microphone, the wanted part of it, and the noise at any level."""
        rng, studio = np.random.default_rng([list(STUDIOS).index(group), index]), STUDIOS[group]
        voice, azimuth = self.cut(rng, self.voices, rng.integers(1000)), rng.uniform(20, 70)
        if group == "turns":
            first = np.arange(self.samples) // int(2.5 * RATE) % 2 == 0
            other = self.cut(rng, self.voices, rng.integers(1000))
            talkers = [studio.play(voice * first, azimuth), studio.play(other * ~first, azimuth + 150)]
        else:
            talkers = [studio.play(voice, azimuth + np.linspace(0, 100, 41) if group == "walking" else azimuth)]
        noises = []
        if "point" not in group:
            noises.append(studio.surround(self.noises[index % len(self.noises)], self.samples))
        if "point" in group or "mixed" in group:
            noises.append(studio.play(self.cut(rng, self.noises, index + len(noises)), azimuth + 90, 1.8).image)
        return sum(t.image for t in talkers), sum(t.early for t in talkers), sum(n / n.std() for n in noises)

    def scene(self, group, index, snr_db):
        """(mixture, wanted)"""
        speech, wanted, noise = self.parts(group, index)
        return speech + at_snr(speech, noise, snr_db), wanted
