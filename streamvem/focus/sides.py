"""How the two sides, inside the sector and outside it, sound in this room, echoes included.

Each is a complex angular Gaussian with a covariance B of trace N: p(x) = 1 / (det B (x^H B^-1 x)^N).
"""

from typing import NamedTuple

import numpy as np

from streamvem.dsp.compiled import inlined
from streamvem.dsp.lanes import (
    LANES,
    ComplexArray,
    Complexes,
    Floats,
    Real,
    RealArray,
    complex_array,
    load,
    log,
    maximum,
    minimum,
    pack,
    real_array,
    sigmoid,
    splat,
    unpack,
)
from streamvem.focus.tuning import Tuning
from streamvem.spatial.geometry import Layout, diffuse_coherence
from streamvem.vem.evidence import TINY
from streamvem.vem.noise import accumulate, factorise, mean_power, whiten
from streamvem.vem.speech import energy


class Sides(NamedTuple):
    """Inside comes first."""

    covariance: ComplexArray  # (blocks, 2, N, N) B
    frames: RealArray  # (blocks, 2) how many each rests on, bounded by forgetting
    diffuse: ComplexArray  # (blocks, 1, N, N) B while nothing is known
    power: RealArray  # (blocks, 2) x^H B^-1 x / N for the newest frame,
    x: ComplexArray  # (blocks, 1, N) which is this
    z: ComplexArray  # (1, N) scratch, like the rest
    root: ComplexArray  # (N, N)
    pivots: RealArray  # (N,)


def new_sides(layout: Layout, hz: Floats, tuning: Tuning) -> Sides:
    blocks, microphones = len(hz) // LANES, len(layout.delays)
    sides = Sides(
        covariance=complex_array(blocks, 2, microphones, microphones),
        frames=real_array(blocks, 2),
        diffuse=complex_array(blocks, 1, microphones, microphones),
        power=real_array(blocks, 2),
        x=complex_array(blocks, 1, microphones),
        z=complex_array(1, microphones),
        root=complex_array(microphones, microphones),
        pivots=real_array(microphones),
    )
    pack(sides.diffuse, diffuse_coherence(layout.positions, hz, tuning.sensor_noise)[:, None])
    unlearn(sides, 1)
    return sides


def unlearn(sides: Sides, share: float) -> None:
    """Drop a share, from 0 to 1, of what was learned."""
    pack(sides.covariance, unpack(sides.covariance) * (1 - share) + unpack(sides.diffuse) * share)
    pack(sides.frames, unpack(sides.frames) * np.float32(1 - share))


@inlined
def compare(sides: Sides, tuning: Tuning, spectrum: Complexes, b: int) -> Real:
    """ln p(x | inside) - ln p(x | outside), for one block of a frame (N, bins)."""
    microphones, odds = len(spectrum), splat(0)
    for n in range(microphones):
        sides.x[b, 0, n] = load(spectrum[n], b * LANES)
    for side in range(2):
        factorise(sides.covariance[b, side], splat(tuning.loading), sides.root, sides.pivots)
        whiten(sides.root, sides.pivots, sides.x[b], sides.z)
        sides.power[b, side] = energy(sides.z[0]) * (1 / microphones) + TINY
        likelihood = log(sides.power[b, side]) * -microphones
        for n in range(microphones):
            likelihood += 2 * log(sides.pivots[n])
        odds += likelihood * (1 - 2 * side)
    return odds


@inlined
def learn(sides: Sides, tuning: Tuning, hop_seconds: float, b: int, odds: Real) -> None:
    """B += share (x x^H N / (x^H B^-1 x) - B) for the block just compared, each side by the log odds of inside."""
    for side in range(2):
        weight = sigmoid(maximum(odds * (1 - 2 * side), -20) - tuning.teaching_margin)
        sides.frames[b, side] = minimum(sides.frames[b, side] + weight, tuning.memory / hop_seconds)
        share, scale = weight / (sides.frames[b, side] + tuning.young), 1 / mean_power(sides.covariance[b, side])
        accumulate(sides.covariance[b, side], (1 - share) * scale, share * scale / sides.power[b, side], sides.x[b, 0])
