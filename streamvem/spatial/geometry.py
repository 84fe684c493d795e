"""What an array's shape lets it tell about a direction."""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SOUND_SPEED = 343.0
_THINNEST = 1e-3  # metres: an array has no extent along an axis where it spreads less than this,
_FLATTEST = 0.05  # or less than this share of its widest spread
_COARSE_SPREAD = 0.06  # metres: a wider array has a narrower beam, and so a finer grid
_UP = np.array([0.0, 0.0, 1.0])


class Layout(NamedTuple):
    """An array in its own axes: one for a line, two for a plane, else three.

    A `look` (axes,) is the part of the unit vector towards the talker that lies along those axes.
    """

    axes: NDArray[Any]  # (axes, 3)
    front: NDArray[Any]  # (3,) the side taken where the array cannot tell; zero if it can
    delays: NDArray[np.float32]  # (N, axes): times a look, the seconds after the centre that each microphone hears
    fit: NDArray[np.float32]  # (axes, N): the pseudo-inverse of that
    looks: NDArray[np.float32]  # (count, axes): a grid to search
    grid_delays: NDArray[np.float32]  # (N, count)

    @property
    def positions(self) -> NDArray[np.float32]:
        """(N, axes) metres from the centre."""
        return self.delays * np.float32(-SOUND_SPEED)

    def towards(self, look: NDArray[Any]) -> NDArray[Any]:
        """The whole vector (3,) towards the talker."""
        return np.asarray(look @ self.axes + self.front * max(1 - float(look @ look), 0) ** 0.5)


def diffuse_coherence(positions: NDArray[Any], hz: NDArray[Any], sensor_noise: float) -> NDArray[Any]:
    """(bins, N, N) for sound from all around. Without some sensor noise it is singular at low frequencies."""
    apart = np.linalg.norm(positions[:, None] - positions, axis=2)
    return np.asarray(np.sinc(2 / SOUND_SPEED * hz[:, None, None] * apart) + sensor_noise * np.eye(len(positions)))


def turned(geometry: list[list[float]], degrees: float, mirror: bool) -> list[list[float]]:
    """With y flipped if `mirror`, and then turned from +x towards +y."""
    if not degrees and not mirror:
        return geometry
    cos, sin, flip = math.cos(math.radians(degrees)), math.sin(math.radians(degrees)), -1 if mirror else 1
    return [[round(x * cos - flip * y * sin, 9), round(x * sin + flip * y * cos, 9), *z] for x, y, *z in geometry]


def layout_of(geometry: Iterable[Iterable[float]]) -> Layout | None:
    """For [x, y] or [x, y, z] in metres. None if the microphones are at one point, or on one vertical line."""
    return _layout(tuple(map(tuple, geometry)))


@functools.lru_cache(maxsize=128)
def _layout(geometry: tuple[tuple[float, ...], ...]) -> Layout | None:
    positions = np.array([(*position, 0)[:3] for position in geometry], float)
    positions -= positions.mean(axis=0)
    _, lengths, directions = np.linalg.svd(positions, full_matrices=False)
    spreads = lengths / np.sqrt(len(positions))
    axes = directions[spreads > max(_THINNEST, _FLATTEST * spreads[0])]
    if np.linalg.norm(axes[:, :2]) < 0.1:
        return None
    delays = (positions @ axes.T / -SOUND_SPEED).astype(np.float32)
    looks = _looks(axes, min(math.ceil(spreads[0] / _COARSE_SPREAD), 4)).astype(np.float32)
    return Layout(axes, _front(axes), delays, np.linalg.pinv(delays), looks, delays @ looks.T)


def _front(axes: NDArray[Any]) -> NDArray[Any]:
    """Above a plane; and for a line or an upright plane, on its +y side, or its +x side if it runs along y."""
    if len(axes) == 3:
        return np.zeros(3)
    normal = np.cross(axes[0], axes[1] if len(axes) == 2 else _UP)
    normal /= np.linalg.norm(normal)
    return np.asarray(normal * next(np.sign(part) for part in normal[::-1] if abs(part) > _FLATTEST))


def _looks(axes: NDArray[Any], fineness: int) -> NDArray[Any]:
    if len(axes) == 1:
        return np.linspace(-1, 1, 64 * fineness + 1)[:, None]
    around, up = np.meshgrid(
        np.linspace(0, 2 * np.pi, 48 * fineness, endpoint=False), np.arccos(np.linspace(1, 0.15, 6 * fineness))
    )
    looks = np.stack([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)], axis=-1).reshape(-1, 3)
    return looks[:, :2] if len(axes) == 2 else np.concatenate([looks, looks * [1, 1, -1]]) @ axes.T
