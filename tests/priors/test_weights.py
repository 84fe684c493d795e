from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile

from streamvem import Settings
from streamvem.chain.chain import Chain
from streamvem.enhancement.live import LiveEnhancement
from streamvem.evaluation.metrics import si_sdr
from streamvem.frontend.stages import front_end
from streamvem.priors.learned import LEARNED, start
from streamvem.priors.weights import SHIPPED, load_weights, read_weights, save_weights


def test_the_shipped_weights_are_small_and_need_no_pickle():
    assert SHIPPED.stat().st_size < 2e6
    with np.load(SHIPPED, allow_pickle=False) as file:
        assert file["format_version"] == 3


def test_weights_of_format_1_sound_as_they_did():
    """The recording's last channel is what release 0.2 made of the others with these weights."""
    stored = Path(__file__).with_name("format_1")
    audio, rate = soundfile.read(stored / "heard_and_enhanced.flac", dtype="float32")
    prior = replace(LEARNED, start=partial(start, weights=load_weights(stored / "weights.npz")))
    stages, microphones = front_end(3, rate, Settings())
    out = Chain(3, rate, [*stages, LiveEnhancement(microphones, rate, Settings(), prior)]).run(audio[:, :3])
    assert si_sdr(audio[:, 3], out[:, 0]) > 35


def test_weights_of_format_2_keep_the_constants_that_they_were_trained_with(tmp_path):
    layers = {name: array for name, array in read_weights(SHIPPED).items() if array.ndim}
    np.savez(tmp_path / "old.npz", format_version=2, **layers)
    save_weights(read_weights(tmp_path / "old.npz"), tmp_path / "again.npz")
    first = load_weights(Path(__file__).with_name("format_1") / "weights.npz").model
    assert load_weights(tmp_path / "old.npz").model == load_weights(tmp_path / "again.npz").model == first
    assert (first.least_drift, load_weights(SHIPPED).model.least_drift) == (0.002, 0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 4}, "format 4"),
        ({"filter.head.bias": np.zeros(3)}, "streamvem train"),
        ({"filter.head.bias": np.full(32, np.nan)}, "streamvem train"),
    ],
)
def test_other_weights_are_refused(change, message, tmp_path):
    with np.load(SHIPPED) as file:
        np.savez(tmp_path / "other.npz", **(dict(file) | change))
    with pytest.raises(ValueError, match=message):
        load_weights(tmp_path / "other.npz")


@pytest.mark.parametrize("content", [b"", b"not weights at all", SHIPPED.read_bytes()[:5000]], ids=len)
def test_a_damaged_file_is_named(tmp_path, content):
    (tmp_path / "mine.npz").write_bytes(content)
    with pytest.raises(ValueError, match=r"mine\.npz is cut short, damaged"):
        load_weights(tmp_path / "mine.npz")
