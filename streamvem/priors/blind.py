"""A speech prior with no trained model.

Speech is what rises above the noise floor, or comes from where the noise does not. Those cues are summed, and
smoothed over neighbouring bins and frames because speech comes in patches. The floor is tracked from the raw
microphones alone, so that a beamformer that cancels the talker cannot confirm its own mistake.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamvem.jit.compiled import inlined, kernel
from streamvem.jit.lanes import (
    LANES,
    TINY,
    Floats,
    Real,
    aligned_zeros,
    clip,
    exp,
    join,
    load,
    log,
    maximum,
    minimum,
    sigmoid,
    splat,
    sqrt,
    store,
    total,
)
from streamvem.priors.interface import Prior
from streamvem.vem.constants import Model
from streamvem.vem.speech import infer_precision, infer_speech
from streamvem.vem.statistics import BeamStatistics, Masks


class Tuning(NamedTuple):
    """Chosen on the training code's validation scenes. Rates are for a hop of 16 ms."""

    floor_rate: float = 0.27
    floor_rise: float = 0.084  # at most, in nepers
    rise_weight: float = 2.0  # the cues: raw power over the floor,
    beam_weight: float = 1.7  # the beam's SNR,
    novelty_weight: float = 0.23  # what whitening leaves, against what it leaves of the noise,
    share_weight: float = 0.28  # and the share of that which comes from the talker's place
    near_weight: float = 0.85  # over 3 bins,
    wide_weight: float = 0.86  # 15 bins,
    whole_weight: float = 0.18  # and all below 4 kHz
    carry: float = 0.17  # from the frame before
    lull: float = 6.9  # speech has pauses, so activity that never falls this low is a new noise, and is discounted
    lull_rise: float = 0.26
    ahead: float = 0.33  # from the frames after
    threshold: float = 3.7  # of activity, for the RTF
    final_threshold: float = 7.6  # and for the noise and the output
    hangover_rate: float = 0.29
    blocked_exponent: float = 0.57  # how far the noise in the beam is taken to follow the noise outside it
    snr_exponent: float = 0.3  # the expected speech is `level` times these powers of the SNR,
    presence_exponent: float = 0.049  # the presence,
    hangover_exponent: float = 0.23  # and the recent presence
    level: float = 3.2
    shape: float = 30.0  # a0 of the post-filter's Gamma prior
    sharpness: float = 2.9  # the post-filter is applied to this power
    direct: float = 0.87  # strong speech is taken more from the reference microphone, which nothing has distorted


TUNING = Tuning()


class BlindState(NamedTuple):
    floor: Floats  # (bins,) ln of the raw noise floor
    activity: Floats  # (lag + 1, bins) a ring of the smoothed cues
    lowest: Floats  # (bins,) the lower envelope of the cues
    hangover: Floats  # (bins,) recent presence
    last_snr: Floats  # (bins,)
    padded: Floats  # (2, bins + 2 LANES) scratch for smoothing across bins
    frames: NDArray[np.int64]  # (2,) frames so far, and audible frames
    pace: float  # the hop over 16 ms
    tuning: Tuning


def start(bins: int, lag: int, hop_seconds: float, tuning: Tuning = TUNING) -> BlindState:
    floor, lowest, hangover, last_snr = aligned_zeros((4, bins))
    activity, padded = aligned_zeros((lag + 1, bins)), aligned_zeros((2, bins + 2 * LANES))
    frames = np.zeros(2, np.int64)
    return BlindState(floor, activity, lowest, hangover, last_snr, padded, frames, hop_seconds / 0.016, tuning)


def _adopt(state: BlindState, other: BlindState) -> None:
    for ours, theirs in ((state.floor, other.floor), (state.hangover, other.hangover)):
        ours[:] = np.interp(np.linspace(0, 1, len(ours)), np.linspace(0, 1, len(theirs)), theirs)
    state.frames[1] = other.frames[1]


@inlined
def _mirror(padded: Floats) -> None:
    for i in range(8):
        padded[LANES - 1 - i], padded[-LANES + i] = padded[LANES + i], padded[-LANES - 1 - i]


@inlined
def _near(padded: Floats, k: int) -> Real:
    at = k + LANES
    return 0.5 * load(padded, at) + 0.25 * (load(padded, at - 1) + load(padded, at + 1))


@inlined
def _wide(padded: Floats, k: int) -> Real:
    summed = splat(0)
    for offset in range(-6, 7, 3):
        summed += load(padded, k + LANES + offset)
    return 0.2 * summed


@kernel
def _expect(state: BlindState, stats: BeamStatistics, masks: Masks) -> None:
    t, bins, first, second = state.tuning, len(state.floor), state.padded[0], state.padded[1]
    ring, microphones = state.activity, stats.microphones[0]
    before, now = ring[(state.frames[0] - 1) % len(ring)], ring[state.frames[0] % len(ring)]
    state.frames[0] += 1
    state.frames[1] += microphones > 0
    pace = state.pace if microphones else 0.0
    for k in range(0, bins, LANES):
        store(first, k + LANES, load(stats.power, k))
    _mirror(first)
    whole = splat(0)
    for k in range(0, bins, LANES):
        rise = log(_near(first, k) + TINY) - load(state.floor, k)
        step = rise if state.frames[1] < 3 else minimum(rise * min(t.floor_rate * pace, 1), t.floor_rise * pace)
        store(state.floor, k, load(state.floor, k) + step)
        whitened, snr = load(stats.whitened, k), load(stats.beam_snr, k)
        cues = (
            t.rise_weight * clip(rise - step, 0, 8)
            + t.beam_weight * log(1 + snr)
            + t.novelty_weight * log((whitened + 0.3) / (load(stats.power, k) / load(stats.noise, k) + 0.3))
            + t.share_weight * (snr / (whitened * max(microphones, 1) + 1e-3) - 0.4)
        )
        store(second, k + LANES, cues)
        whole += cues * (2 / bins if 2 * k < bins else 0.0)
    _mirror(second)
    for k in range(0, bins, LANES):
        store(first, k + LANES, _near(second, k))
    _mirror(first)
    shared, carry = t.whole_weight * total(whole), t.carry**state.pace
    for k in range(0, bins, LANES):
        activity = t.near_weight * load(first, k + LANES) + t.wide_weight * _wide(first, k) + shared
        lowest = load(state.lowest, k)
        lowest += minimum((activity - lowest) * min(0.5 * pace, 1), t.lull_rise * pace)
        store(state.lowest, k, lowest)
        activity -= maximum(lowest - t.lull, 0)
        activity += (load(before, k) - activity) * carry
        store(now, k, activity)
        store(masks.presence, k, sigmoid(activity - t.threshold))


@kernel
def _refine(state: BlindState, stats: BeamStatistics, masks: Masks) -> None:
    """The gain is the post-filter of (34), after one round of E-s and E-tau. Powers are over the beam's noise."""
    t, bins, blocked, snrs = state.tuning, len(state.floor), state.padded[0], state.padded[1]
    ring, microphones = state.activity, max(stats.microphones[0], 1)
    now = ring[state.frames[0] % len(ring)]
    soon = ring[(state.frames[0] + min(1, len(ring) - 1)) % len(ring)]
    later = ring[(state.frames[0] + min(2, len(ring) - 1)) % len(ring)]
    for k in range(0, bins, LANES):
        outside_beam = maximum(load(stats.whitened, k) * microphones - load(stats.beam_snr, k), 0)
        store(blocked, k + LANES, (outside_beam + 1) * (1 / microphones))
    _mirror(blocked)
    for k in range(0, bins, LANES):
        snr = load(stats.beam_snr, k) * exp(log(_near(blocked, k)) * -t.blocked_exponent)
        store(snrs, k + LANES, 0.8 * load(state.last_snr, k) + 0.2 * snr)
        store(state.last_snr, k, snr)
    _mirror(snrs)
    for k in range(0, bins, LANES):
        activity = load(now, k) + (0.6 * load(soon, k) + 0.4 * load(later, k) - load(now, k)) * t.ahead
        presence, hangover = sigmoid(activity - t.final_threshold), load(state.hangover, k)
        hangover += (presence + 1e-3 - hangover) * min(t.hangover_rate * state.pace, 1)
        store(state.hangover, k, hangover)
        store(masks.presence, k, presence)
        expected = t.level * exp(
            t.snr_exponent * log(_near(snrs, k) + 1e-3)
            + t.presence_exponent * log(presence + 1e-3)
            + t.hangover_exponent * log(hangover)
        )
        uncertainty, beam = load(stats.uncertainty, k), join(sqrt(load(state.last_snr, k)), 0)
        _, power = infer_speech(beam, 1, uncertainty, 1 / expected)
        gain = exp(log(1 + uncertainty + infer_precision(t.shape, t.shape * expected, power)) * -t.sharpness)
        strength = t.direct * expected * load(stats.beam_noise, k) / load(stats.noise, k)
        store(masks.beam_gain, k, gain / (1 + strength))
        store(masks.reference_gain, k, gain * strength / (1 + strength))


_MODEL = Model(
    presence_exponent=5.3,
    mismatch=0.01,
    trust=0.23,
    absence_exponent=2.1,
    noise_memory=2.9,
    outlier=7.1,
    loading=0.0003,
    young_loading=1.0,
    least_drift=0.0004,
    most_drift=3.0,
    still_agreement=0.034,
)
BLIND = Prior(BlindState, start, _adopt, _expect, _refine, lambda _: _MODEL)
