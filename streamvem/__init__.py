"""Real-time speech enhancement for microphone arrays."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamvem.batch.posterior import Posterior
    from streamvem.batch.systems import infer, oracle
    from streamvem.enhancer import Enhancer, warm_up
    from streamvem.priors.mixture import TalkerModel, enrol
    from streamvem.recording import enhance
    from streamvem.separation.recording import Separation, separate
    from streamvem.separation.settings import SeparationSettings
    from streamvem.separator import Separator
    from streamvem.settings import Settings
    from streamvem.status import Status
    from streamvem.warm import warm_up_all

__all__ = [
    "Enhancer",
    "Posterior",
    "Separation",
    "SeparationSettings",
    "Separator",
    "Settings",
    "Status",
    "TalkerModel",
    "enhance",
    "enrol",
    "infer",
    "oracle",
    "separate",
    "warm_up",
    "warm_up_all",
]

_HOMES = {
    "Enhancer": "enhancer",
    "enhance": "recording",
    "warm_up": "enhancer",
    "warm_up_all": "warm",
    "Posterior": "batch.posterior",
    "infer": "batch.systems",
    "oracle": "batch.systems",
    "Separator": "separator",
    "Separation": "separation.recording",
    "separate": "separation.recording",
    "SeparationSettings": "separation.settings",
    "TalkerModel": "priors.mixture",
    "enrol": "priors.mixture",
    "Settings": "settings",
    "Status": "status",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that reading the settings does not wait for Numba.
    if name not in _HOMES:
        raise AttributeError(f"module 'streamvem' has no attribute {name!r}")
    return getattr(import_module(f"streamvem.{_HOMES[name]}"), name)
