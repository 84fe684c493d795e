"""Settings for the microphones that are left when faulty ones are taken out."""

import math
from typing import TypeVar

from streamvem.audio.health import Watch
from streamvem.settings import ArraySettings

Chosen = TypeVar("Chosen", bound=ArraySettings)


def stand_in(settings: ArraySettings, watch: Watch, among: list[int]) -> int:
    """The reference microphone if it is among these. Else the nearest that is: by position, sound or number."""
    reference, geometry = settings.reference, settings.geometry
    if reference in among:
        return reference
    if geometry:
        return min(among, key=lambda n: math.dist(geometry[n][:2], geometry[reference][:2]))
    return min(among, key=lambda n: abs(n - reference) / 1000 - watch.closeness[reference, n])


def narrowed(settings: Chosen, watch: Watch) -> Chosen:
    """With `reference` and `geometry` counted within the microphones that are used."""
    geometry = settings.geometry and [settings.geometry[n] for n in watch.used]
    return settings.model_copy(
        update={"reference": watch.used.index(stand_in(settings, watch, watch.settled)), "geometry": geometry}
    )
