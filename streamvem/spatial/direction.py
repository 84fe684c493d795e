"""The talker's delays and azimuth, from the phase of the channel (section V-E-3 of Laufer and Gannot).

A channel is an RTF: complex, (bins, N), in any scale.
`hz` (bins,) are its frequencies: successive bins of an STFT.
`weights` (bins,) say how much each bin is trusted. A geometry is each microphone's [x, y] or [x, y, z] in metres.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamvem.dsp.blas import one_blas_thread
from streamvem.spatial.gcc_phat import Correlation, gcc_phat, phase_transform
from streamvem.spatial.geometry import Layout, layout_of
from streamvem.spatial.steering import steering_vectors

_STEPS = 2
_OVERHEAD = 0.15  # the cosine of the highest elevation that still has an azimuth


class Location(NamedTuple):
    delays: NDArray[Any]  # (N,) seconds after the reference microphone
    azimuth: float  # degrees in [0, 360) from +x towards +y, or NaN
    agreement: float  # up to 1: how much of the channel's phase those delays explain


def locate(
    channel: NDArray[Any],
    hz: NDArray[Any],
    layout: Layout | None = None,
    weights: NDArray[Any] | None = None,
    reference: int = 0,
) -> Location:
    """For one channel (bins, N). There is no azimuth without a layout, or for a talker straight overhead."""
    if layout is not None and len(layout.delays) != channel.shape[1]:
        raise ValueError(
            f"the geometry has {len(layout.delays)} positions, but the channel has {channel.shape[1]} microphones: "
            "give one position for each"
        )
    shares = np.ones(len(hz), np.float32) if weights is None else weights.astype(np.float32)
    shares /= shares.sum() + 1e-30
    phases = phase_transform(channel.T)
    correlation = gcc_phat(phases, phases[reference], hz, shares)
    seconds, heights = correlation.peaks()
    seconds[reference] = 0
    agreement = float(heights.sum() - heights[reference]) / max(len(heights) - 1, 1)
    if layout is None or not agreement > 0:
        return Location(seconds, math.nan, agreement)
    degrees, _ = angles_of(_refined(_searched(correlation, layout, reference), phases, hz, shares, layout), layout)
    return Location(seconds, math.nan if degrees is None else degrees, agreement)


def angles_of(look: NDArray[Any], layout: Layout) -> tuple[float | None, float | None]:
    """The azimuth, unless it is straight overhead, and the elevation, unless the array is a line. In degrees."""
    x, y, z = layout.towards(look).tolist()
    level = math.hypot(x, y)
    azimuth = (math.degrees(math.atan2(y, x)) + 360) % 360 if level > _OVERHEAD else None
    return azimuth, math.degrees(math.atan2(z, level)) if len(layout.axes) > 1 else None


def delays(
    channel: NDArray[Any], hz: NDArray[Any], weights: ArrayLike | None = None, reference: int = 0
) -> NDArray[Any]:
    """(..., N) for channels (..., bins, N): the seconds by which each microphone hears after the reference."""
    found = _locate_each(channel, hz, None, weights, reference)
    return np.reshape([location.delays for location in found], (*channel.shape[:-2], channel.shape[-1]))


def azimuth(
    channel: NDArray[Any],
    hz: NDArray[Any],
    geometry: Iterable[Iterable[float]],
    weights: ArrayLike | None = None,
    reference: int = 0,
) -> NDArray[Any]:
    """(...) for channels (..., bins, N): degrees in [0, 360) from +x towards +y, or NaN where there is none.

    A line of microphones cannot tell its two sides apart, and answers on its +y side: 0 to 180 if it runs along x.
    """
    found = _locate_each(channel, hz, layout_of(geometry), weights, reference)
    return np.reshape([location.azimuth for location in found], channel.shape[:-2])


def _locate_each(
    channel: NDArray[Any], hz: NDArray[Any], layout: Layout | None, weights: ArrayLike | None, reference: int
) -> list[Location]:
    each = np.broadcast_to(1 if weights is None else weights, channel.shape[:-1])
    return [locate(channel[at], hz, layout, each[at], reference) for at in np.ndindex(channel.shape[:-2])]


def _searched(correlation: Correlation, layout: Layout, reference: int) -> NDArray[np.float32]:
    """The look on the grid that all microphones favour together, which one false peak does not sway."""
    scores = correlation.at(layout.grid_delays - layout.grid_delays[reference]).sum(axis=0)
    return np.asarray(layout.looks[scores.argmax()])


@one_blas_thread()
def _refined(
    look: NDArray[np.float32], phases: NDArray[np.complex64], hz: NDArray[Any], weights: NDArray[Any], layout: Layout
) -> NDArray[np.float32]:
    """Gauss-Newton steps up the steered response power, in which no microphone's echoes count more than another's."""
    radians = (2 * np.pi * hz).astype(np.float32)
    slopes = weights * radians
    for _ in range(_STEPS):
        aligned = phases * steering_vectors(-layout.delays @ look, hz.astype(np.float32)).T
        beam = aligned.sum(axis=0)
        curvature = abs(beam) ** 2 @ (slopes * radians) / len(phases)
        look = look - layout.fit @ (aligned @ (beam.conj() * slopes)).imag / (curvature + 1e-12)
    return look
