"""The learned prior's weights, and their file: NumPy's .npz, with no pickle and a format version."""

import functools
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamvem.audio.destinations import atomic_file
from streamvem.jit.lanes import LANES, Floats
from streamvem.priors.layers import Linear, frozen
from streamvem.priors.network import OUTPUTS, UNITS, Stage, linear_from, stage_from
from streamvem.vem.constants import Model

FORMAT_VERSION = 3
SHIPPED = Path(__file__).with_name("speech.npz")
# A network learns to work with the window's constants, so its file holds them. These are for networks trained now.
_CONSTANTS = {
    "presence_exponent": 4.0,
    "trust": 0.5,
    "absence_exponent": 4.0,
    "outlier": 6.0,
    "least_drift": 0.1,
    "most_drift": 20.0,
}


class Weights(NamedTuple):
    listener: Stage  # runs on the newest frame
    filter: Stage  # runs on the frame to emit
    listener_start: Floats  # (WIDTH,) tells each position where it is
    filter_start: Floats  # (LOOK_AHEAD + 1, WIDTH) and how far it sees ahead
    from_now: Linear
    from_ahead: Linear
    activity: Linear  # from the filter's GRU to the log odds that someone speaks
    model: Model


def _constants_in(arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    return {name: float(arrays.get(name, value)) for name, value in _CONSTANTS.items()}


def weights_from(arrays: Mapping[str, NDArray[Any]]) -> Weights:
    return Weights._make(
        [
            *(stage_from(arrays, name) for name in ("listener", "filter")),
            *(frozen(arrays[name].astype(np.float32)) for name in ("listener_start", "filter_start")),
            *(linear_from(arrays, name) for name in ("from_now", "from_ahead", "activity")),
            Model()._replace(**_constants_in(arrays)),
        ]
    )


def save_weights(arrays: Mapping[str, NDArray[Any]], path: Path) -> None:
    """Write half precision, which halves the file."""
    halves: dict[str, Any] = {name: array.astype(np.float16) for name, array in arrays.items()}
    with atomic_file(path) as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, **halves | _constants_in(arrays))


def _read(path: Path) -> dict[str, NDArray[Any]]:
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
            arrays = dict(file)
    except (EOFError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is cut short, damaged or holds no weights: make it with `streamvem train`") from error
    if (version := arrays.pop("format_version", None)) not in (1, 2, FORMAT_VERSION):
        raise ValueError(f"{path} has weights format {version}, and this release reads {FORMAT_VERSION}: upgrade it")
    if version < 3:
        arrays |= {name: np.array(getattr(Model(), name)) for name in _CONSTANTS}
    return _from_version_1(arrays) if version == 1 else arrays


def _from_version_1(arrays: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """It had no echo inputs and no activity, and used three of four outputs a band. Zeros leave the rest idle."""
    arrays |= {"activity.weight": np.zeros((UNITS, LANES)), "activity.bias": np.zeros(LANES)}
    for name, array in list(arrays.items()):
        if ".embed." in name:
            arrays[name.replace("embed", "embed_echo")] = np.zeros_like(array)
        elif ".head." in name and array.shape[-1:] == (16,):
            wider = np.zeros((*array.shape[:-1], 4, OUTPUTS), array.dtype)
            wider[..., :3] = array.reshape(*array.shape[:-1], 4, 4)[..., :3]
            arrays[name] = wider.reshape(*array.shape[:-1], -1)
    return arrays


def read_weights(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays of any format so far, as the present one names and shapes them."""
    arrays = _read(path)
    shapes = {name: array.shape for name, array in arrays.items() if np.isfinite(array).all()}
    if shapes != {name: array.shape for name, array in _read(SHIPPED).items()}:  # the kernels check no bounds
        raise ValueError(f"{path} does not hold this network's weights: make it with `streamvem train`")
    return arrays


def load_weights(path: Path) -> Weights:
    return weights_from(read_weights(path))


@functools.cache
def installed_weights() -> Weights:
    """Loaded once, and shared by every stream. The path is no setting, since clients may change settings."""
    return load_weights(Path(os.environ.get("STREAMVEM_WEIGHTS") or SHIPPED))
