"""Several talkers at an array, all made from the demo's voice, and how well they were separated."""

import functools

import numpy as np
import soxr
from scipy.optimize import linear_sum_assignment

from streamvem.evaluation.metrics import si_sdr
from streamvem.evaluation.studio import Studio, at_snr, ring
from tests.harness.scenes import RATE, rumble, voice

ROOM = Studio(ring(4, 0.032), t60=0.3)
AZIMUTHS = (40, 150, 260)
_PACES = (1.0, 0.78, 1.25, 0.9)


def speech_of(talker, seconds):
    """Each talker has another pitch, and starts elsewhere in the text."""
    paced = soxr.resample(voice(), RATE * _PACES[talker], RATE)
    return np.resize(np.roll(paced, -talker * 37_000), int(seconds * RATE))


def in_room(sources, azimuths=AZIMUTHS, studio=ROOM):
    """(mixture, wanted), where wanted (samples, talkers) is what microphone 0 hears of each."""
    images = [studio.play(source, azimuth).image for source, azimuth in zip(sources, azimuths, strict=False)]
    speech = sum(images)
    noise = at_snr(speech, studio.surround(rumble(4 * len(speech)), len(speech)), 25)
    return speech + noise, np.column_stack([image[:, 0] for image in images])


@functools.cache
def at_once(talkers, seconds=6):
    """Callers must not change the result."""
    return in_room([speech_of(talker, seconds) for talker in range(talkers)])


def scores(wanted, got):
    """SI-SDR of each output (columns) as each talker (rows)."""
    return np.array([[si_sdr(talker, output) for output in got.T] for talker in wanted.T])


def outputs_of(wanted, got):
    return linear_sum_assignment(scores(wanted, got), maximize=True)[1]


def gains(mixture, wanted, got):
    """Each talker's gain in SI-SDR over microphone 0, on the output that suits them."""
    return np.diagonal(scores(wanted, got[:, outputs_of(wanted, got)])) - scores(wanted, mixture[:, :1])[:, 0]
