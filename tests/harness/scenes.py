"""Small scenes with known clean speech, from the demo's synthetic voice."""

import functools
from importlib.resources import files
from pathlib import Path

import numpy as np
import scipy.signal

from streamvem.audio.files import read
from streamvem.evaluation.studio import Studio, at_snr, ring

RATE = 16000
STUDIO = Studio(ring(4, 0.04), t60=0.25)


def complex_noise(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def level_db(got, wanted):
    """How loud the wanted signal is in what came out, against its own level."""
    return 20 * np.log10(abs(float(got @ wanted) / float(wanted @ wanted)))


def power_db(signal):
    return 10 * np.log10(np.mean(np.square(signal, dtype=float)) + 1e-30)


@functools.cache
def voice():
    speech = read(Path(str(files("streamvem_service.demo") / "speech.opus")), RATE)[0][:, 0]
    return speech * np.float32(0.05 / speech.std())


def rumble(samples, seed=0):
    white = np.random.default_rng(seed).standard_normal(samples)
    return scipy.signal.lfilter([1], [1, -0.85], white).astype(np.float32)


def room_noise(samples, studio=STUDIO):
    """A fan in one place, over a diffuse rumble."""
    fan, field = studio.play(rumble(samples, 1), 200).image, studio.surround(rumble(8 * samples, 2), samples)
    return fan / fan.std() + 0.5 * field / field.std()


@functools.cache
def two_talkers(seconds=4):
    """(mixture, wanted (talkers, samples)): two stretches of the voice, from 30 and 150 degrees."""
    heard = [STUDIO.play(voice()[at * RATE :][: seconds * RATE], azimuth) for at, azimuth in ((0, 30), (6, 150))]
    speech = heard[0].image + heard[1].image
    return speech + at_snr(speech, room_noise(seconds * RATE), 30), np.array([each.image[:, 0] for each in heard])


@functools.cache
def noisy_scene(snr_db=5, seconds=5):
    """(mixture, wanted). Callers must not change them."""
    heard = STUDIO.play(np.resize(voice(), seconds * RATE), 60)
    return heard.image + at_snr(heard.image, room_noise(seconds * RATE), snr_db), heard.early
