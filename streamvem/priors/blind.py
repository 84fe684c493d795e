"""A speech prior with no trained model: speech is what stands out from the noise that has been there all along."""

from typing import NamedTuple

from streamvem.dsp.compiled import kernel
from streamvem.dsp.lanes import LANES, Floats, abs2, aligned_zeros, load, maximum, sigmoid, splat, store
from streamvem.priors.interface import Prior
from streamvem.vem.evidence import TINY, Evidence, Verdict
from streamvem.vem.window import Model


class BlindState(NamedTuple):
    floor: Floats
    speech: Floats


def _start(bins: int, lag: int, hop_seconds: float) -> BlindState:
    return BlindState(aligned_zeros(bins), aligned_zeros(bins))


def _adopt(prior: BlindState, other: BlindState) -> None:
    if len(prior.floor) == len(other.floor):
        prior.floor[:] = other.floor


@kernel
def _expect(prior: BlindState, evidence: Evidence, verdict: Verdict) -> None:
    for k in range(0, len(prior.floor), LANES):
        power, floor = load(evidence.power, k), load(prior.floor, k)
        if prior.floor[k] == 0:
            floor = power
        presence = sigmoid(power / (floor + TINY) - 3.5)
        store(prior.floor, k, floor + (power - floor) * (1.02 - presence) * 0.1)
        store(verdict.presence, k, presence)


@kernel
def _refine(prior: BlindState, evidence: Evidence, verdict: Verdict) -> None:
    for k in range(0, len(prior.floor), LANES):
        snr = load(evidence.beam_snr, k)
        expected = 0.9 * load(prior.speech, k) + 0.1 * maximum(snr - 1, 0) + 0.05
        gain = expected / (expected * (1 + load(evidence.uncertainty, k)) + 1)
        store(prior.speech, k, gain * gain * snr)
        store(verdict.presence, k, sigmoid(abs2(load(evidence.reference, k)) / (load(prior.floor, k) + TINY) - 3.5))
        store(verdict.beam_gain, k, gain)
        store(verdict.reference_gain, k, splat(0))


BLIND = Prior(BlindState, _start, _adopt, _expect, _refine, Model())
