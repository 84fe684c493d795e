"""Which source fills each bin: a mixture of complex angular Gaussians, each started at a talker's delays.

A frame's bins share one prior over the S sources, which ties the bins together and so keeps each talker in one
class at every frequency. The last class takes what belongs to no talker. Arrays of plain floats are (frames, S, bins).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamvem.dsp.compiled import inlined, kernel
from streamvem.dsp.lanes import (
    LANES,
    ComplexArray,
    Floats,
    RealArray,
    aligned_zeros,
    complex_array,
    exp,
    load,
    log,
    maximum,
    minimum,
    real_array,
    splat,
    store,
    total,
)
from streamvem.vem.evidence import TINY
from streamvem.vem.noise import accumulate, factorise, mean_power, whiten
from streamvem.vem.speech import energy

_LOADING = 1e-5
_RAREST = 1e-3  # no source's prior falls below this, or it could never come back
_UNHEARD = 1e-4  # of the mixture's mean power
_ECHO = 0.15  # of a talker's first shape is the mixture's own


class Clusters(NamedTuple):
    x: ComplexArray  # (blocks, frames, N)
    shape: ComplexArray  # (blocks, S, N, N) each class's covariance, of any scale
    count: RealArray  # (blocks, S) the frames that it rests on
    present: Floats  # (S,) 1, or 0 for a class that is not in use
    prior: Floats  # (frames, S)
    distance: Floats  # x^H shape^-1 x / N
    likelihood: Floats  # relative to the best class
    share: Floats  # the posterior
    root: ComplexArray  # scratch, as are the next three
    pivots: RealArray
    whitened: ComplexArray
    votes: RealArray


def new_clusters(x: ComplexArray, sources: int) -> Clusters:
    blocks, frames, microphones = x.shape
    distance, likelihood, share = aligned_zeros((3, frames, sources, blocks * LANES))
    return Clusters(
        x,
        complex_array(blocks, sources, microphones, microphones),
        real_array(blocks, sources),
        np.ones(sources, np.float32),
        np.ones((frames, sources), np.float32),
        distance,
        likelihood,
        share,
        complex_array(microphones, microphones),
        real_array(microphones),
        complex_array(frames, microphones),
        real_array(sources),
    )


def direct_sound(delays: NDArray[Any], hz: NDArray[Any]) -> NDArray[Any]:
    """(bins, ..., N, 1): the channel of delays (..., N) in seconds, with no echo."""
    return np.asarray(np.exp(-2j * np.pi * np.multiply.outer(hz, delays))[..., None])


def whole(lower: NDArray[Any]) -> NDArray[Any]:
    """Hermitian matrices (..., N, N), from their lower triangles."""
    return np.asarray(np.tril(lower) + np.tril(lower, -1).conj().mT)


def first_shape(delays: NDArray[Any], hz: NDArray[Any], mixture: NDArray[Any]) -> NDArray[np.complex64]:
    """(bins, N, N): the direct sound of delays (N,) in seconds, and echoes shaped as the mixture's (bins, N, N).

    The direct sound keeps only what the mixture can hold, or a dead or copied microphone would rule the talker out.
    """
    mixture, direct = whole(mixture), direct_sound(delays, hz)
    unheard = _UNHEARD * np.linalg.inv(mixture + _UNHEARD * np.eye(len(delays)))
    for _ in range(2):
        direct -= unheard @ direct
    shape: NDArray[np.complex64] = (direct * direct.conj().mT + _ECHO * mixture).astype(np.complex64)
    return shape


@inlined
def place(array: Floats, frame: int, source: int, block: int) -> int:
    """The flat index of a block of bins in (frames, S, bins)."""
    return int((frame * array.shape[1] + source) * array.shape[2] + block * LANES)


@kernel
def weigh(clusters: Clusters) -> None:
    """The likelihood of x's direction: 1 / (det(shape) distance^N)."""
    blocks, frames, microphones = clusters.x.shape
    likelihood, sources = clusters.likelihood, len(clusters.present)
    for b in range(blocks):
        for s in range(sources):
            shape = clusters.shape[b, s]
            factorise(shape, mean_power(shape) * _LOADING + TINY, clusters.root, clusters.pivots)
            whiten(clusters.root, clusters.pivots, clusters.x[b], clusters.whitened)
            sharpness = splat(1e4 * (clusters.present[s] - 1))
            for n in range(microphones):
                sharpness += 2 * log(clusters.pivots[n])
            for frame in range(frames):
                at, distance = place(likelihood, frame, s, b), energy(clusters.whitened[frame]) / microphones + TINY
                store(clusters.distance, at, distance)
                store(likelihood, at, sharpness - microphones * log(distance))
        for frame in range(frames):
            best = splat(-1e30)
            for s in range(sources):
                best = maximum(best, load(likelihood, place(likelihood, frame, s, b)))
            for s in range(sources):
                at = place(likelihood, frame, s, b)
                store(likelihood, at, exp(maximum(load(likelihood, at) - best, -25)))


@kernel
def assign(clusters: Clusters) -> None:
    """share = prior likelihood / their sum over the sources. The prior becomes the mean share over the bins."""
    likelihood, prior, votes = clusters.likelihood, clusters.prior, clusters.votes
    frames, sources, bins = likelihood.shape
    for frame in range(frames):
        for s in range(sources):
            votes[s] = splat(0)
        for b in range(bins // LANES):
            whole = splat(0)
            for s in range(sources):
                whole += load(likelihood, place(likelihood, frame, s, b)) * prior[frame, s]
            for s in range(sources):
                at = place(likelihood, frame, s, b)
                share = load(likelihood, at) * prior[frame, s] / whole
                store(clusters.share, at, share)
                votes[s] += share
        for s in range(sources):
            prior[frame, s] = total(votes[s]) / bins + _RAREST


@kernel
def reshape(clusters: Clusters, memory: float) -> None:
    """shape = the mean of x x^H / distance, weighted by the shares, with the old shape as `memory` frames at most."""
    blocks, frames, microphones = clusters.x.shape
    for b in range(blocks):
        for s in range(len(clusters.present)):
            shape, count = clusters.shape[b, s], minimum(clusters.count[b, s], memory)
            for frame in range(frames):
                at = place(clusters.share, frame, s, b)
                share = load(clusters.share, at)
                count += share
                step = share / (count + TINY)
                accumulate(shape, 1 - step, step / load(clusters.distance, at), clusters.x[b, frame])
            clusters.count[b, s] = count
            scale = 1 / (mean_power(shape) + TINY)
            for i in range(microphones):
                for j in range(i + 1):
                    shape[i, j] *= scale
