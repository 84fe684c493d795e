"""A sector of azimuths, and a grid of directions that lie inside or outside it. Angles are in degrees."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamvem.spatial.geometry import Layout

# Each ring of the grid is an elevation and a step of azimuth.
_LINE = ((0, 5),)
_ALL_AROUND = ((10, 10), (40, 15), (65, 30), (-25, 15), (-55, 30))


class Grid(NamedTuple):
    towards: NDArray[Any]  # (count, 3) unit vectors
    steps: NDArray[Any]  # (count,) of azimuth, to the neighbours


def grid_for(layout: Layout) -> Grid:
    """Directions on the array's front: those behind it sound like their mirror images."""
    rings = _LINE if len(layout.axes) == 1 else _ALL_AROUND
    degrees = np.array([(around, up, step) for up, step in rings for around in range(0, 360, step)], float)
    towards = _unit_vectors(degrees[:, 0], degrees[:, 1])
    in_front = towards @ layout.front > -1e-6
    return Grid(towards[in_front], degrees[in_front, 2])


class Sector(NamedTuple):
    layout: Layout
    azimuth: float
    width: float

    def membership(self, grid: Grid) -> NDArray[np.float32]:
        """(count,): 1 inside, and falling to 0 one step outside, so that a talker on the edge is still heard."""
        beyond = self._beyond(self._readings(grid.towards)).min(axis=0)
        return np.asarray(np.clip(1 - beyond / grid.steps, 0, 1), np.float32)

    def reading(self, azimuth: float) -> float | None:
        """That azimuth if it lies inside, or else its mirror image if that does."""
        inside = [float(one) for one in self._readings(_unit_vectors(azimuth, 0)) if self._beyond(one) <= 0]
        return inside[0] if inside else None

    def _readings(self, towards: NDArray[Any]) -> NDArray[Any]:
        """(2, ...): the azimuths of vectors (..., 3), and of their mirror images, which the array hears alike."""
        front = self.layout.front
        both = np.stack([towards, towards - 2 * (towards @ front)[..., None] * front])
        return np.asarray((np.degrees(np.arctan2(both[..., 1], both[..., 0])) + 360) % 360)

    def _beyond(self, azimuths: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(abs((azimuths - self.azimuth + 180) % 360 - 180) - self.width / 2)


def _unit_vectors(azimuths: Any, elevations: Any) -> NDArray[Any]:
    around, up = np.radians(azimuths), np.radians(elevations)
    return np.stack([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)], axis=-1)
