"""What each channel shows of its health, measured against the others so that the level does not matter."""

import math
from typing import NamedTuple

import numpy as np

from streamvem.dsp.compiled import inlined, kernel
from streamvem.dsp.lanes import (
    LANES,
    ComplexArray,
    Complexes,
    Floats,
    abs2,
    complex_array,
    conj,
    join,
    load,
    splat,
    sqrt,
    total,
)
from streamvem.dsp.stft import Framing

_LOWEST_HZ, _BLOCKS = 120, 4  # low frequencies are coherent across an array even in diffuse noise
_COHERENCE_WINDOWS = 12.5  # its memory, which sets how coherent unrelated noises look: about 0.025
_FEW_BITS = 4e-3  # under this, rounding to 16 bits flattens any peak
_COPY = 1e-6  # of a copy's power is left by the best multiple of its original


class Symptoms(NamedTuple):
    """Arrays are (N,) unless stated."""

    crossed: ComplexArray  # (N, N, blocks) the running mean of the phase difference, as a unit vector
    phases: ComplexArray  # (N, blocks) scratch
    first_bin: int
    rate: float
    mean: Floats
    power: Floats  # less the mean's
    flat: Floats  # the share of samples on a flat top
    original: Floats  # the first channel of which this is a multiple, or -1
    coherence: Floats  # with the most coherent channel that is no copy
    closeness: Floats  # (N, N) the coherence of each pair over many seconds


def new_symptoms(channels: int, framing: Framing) -> Symptoms:
    first = math.ceil(_LOWEST_HZ / framing.bin_hz)
    blocks = min(_BLOCKS, (framing.bins - first) // LANES)
    mean, power, flat, original, coherence = np.zeros((5, channels), np.float32)
    crossed, phases = complex_array(channels, channels, blocks), complex_array(channels, blocks)
    rate = 1 / (_COHERENCE_WINDOWS * framing.overlap)
    return Symptoms(
        crossed, phases, first, rate, mean, power, flat, original, coherence, np.zeros((channels, channels), np.float32)
    )


@kernel
def follow_phases(symptoms: Symptoms, spectra: Complexes) -> None:
    """Take frames (count, N, bins)."""
    crossed, phases, rate = symptoms.crossed, symptoms.phases, np.float32(symptoms.rate)
    for j in range(len(spectra)):
        for n in range(len(phases)):
            for b in range(phases.shape[1]):
                x = load(spectra[j, n], symptoms.first_bin + b * LANES)
                phases[n, b] = phase = x / sqrt(abs2(x) + 1e-30)
                for m in range(n):
                    # The constant keeps a dead channel's mean out of the denormals.
                    crossed[n, m, b] += (phase * conj(phases[m, b]) + join(1e-9, 1e-9) - crossed[n, m, b]) * rate


@inlined
def _flat_share(samples: Floats, peak: np.float32) -> float:
    """Clipping piles samples up at the peak. A tone has more of them just under it."""
    on_top, under = np.float32(0), np.float32(0)
    top, near = np.float32(0.9999 * peak), np.float32(0.9 * peak)
    for i in range(len(samples)):
        on_top += np.float32(abs(samples[i]) >= top)
        under += np.float32(abs(samples[i]) >= near)
    piled = on_top >= 4 and under < 2 * on_top and peak > _FEW_BITS
    return float(on_top / len(samples)) if piled else 0.0


@inlined
def _is_multiple(a: Floats, b: Floats) -> bool:
    """Judged on the steps between samples, in which an offset, hum or rumble that both hear counts for little."""
    aa, ab, bb, left = np.float32(0), np.float32(0), np.float32(0), np.float32(0)
    for i in range(len(a) - 1):
        aa += (a[i + 1] - a[i]) ** 2
        bb += (b[i + 1] - b[i]) ** 2
        ab += (a[i + 1] - a[i]) * (b[i + 1] - b[i])
    if not abs(ab) > 0.99 * math.sqrt(aa) * math.sqrt(bb):
        return False
    gain = ab / bb
    for i in range(len(a) - 1):
        left += (a[i + 1] - a[i] - gain * (b[i + 1] - b[i])) ** 2
    return bool(left <= _COPY * aa)


@kernel
def examine(symptoms: Symptoms, recent: Floats) -> None:
    """Measure the latest samples (N, count), which may start anywhere in a ring."""
    channels, count = recent.shape
    for n in range(channels):
        samples, mean, power = recent[n], np.float32(0), np.float32(0)
        for i in range(count):
            mean += samples[i] - samples[0]
        mean = samples[0] + mean / np.float32(count)
        for i in range(count):
            power += (samples[i] - mean) ** 2
        highest = np.float32(0)
        for i in range(count):
            highest = max(highest, abs(samples[i]))
        symptoms.mean[n], symptoms.power[n] = mean, power / count
        symptoms.flat[n] = _flat_share(samples, highest)
        symptoms.original[n], symptoms.coherence[n] = -1, 0
        for m in range(n):
            # A few samples rule most pairs out.
            if _is_multiple(samples[:64], recent[m, :64]) and _is_multiple(samples, recent[m]):
                symptoms.original[n] = m
                break
        for m in range(n):
            if symptoms.original[n] < 0 and symptoms.original[m] < 0:
                both = splat(0)
                for b in range(symptoms.crossed.shape[2]):
                    both += abs2(symptoms.crossed[n, m, b])
                coherence = total(both) / (LANES * symptoms.crossed.shape[2])
                symptoms.coherence[n] = max(symptoms.coherence[n], coherence)
                symptoms.coherence[m] = max(symptoms.coherence[m], coherence)
                symptoms.closeness[n, m] += (coherence + 1e-9 - symptoms.closeness[n, m]) * 0.02
                symptoms.closeness[m, n] = symptoms.closeness[n, m]
