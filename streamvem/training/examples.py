"""Training examples, recorded from the real engine while it runs with the network being trained.

Features made with oracle masks would show the network a loop that it never meets in use.
"""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from streamvem.dsp.stft import Framing, stft
from streamvem.engine import Engine
from streamvem.evaluation.metrics import RATE
from streamvem.priors.features import BANDS, EDGES, FEATURES
from streamvem.priors.interface import Prior
from streamvem.priors.learned import LEARNED, LearnedState, start
from streamvem.priors.network import OUTPUTS, Stage
from streamvem.priors.weights import Weights
from streamvem.settings import Settings
from streamvem.training.scenes import Scene

FRAMING = Framing.nearest(RATE, 32, 2)
BINS = int(EDGES[-1])


class Example(NamedTuple):
    """One row for each step of the engine. Spectra are (frames, 2, BINS), real then imaginary, near unit power."""

    newest: Tensor  # the listener's features
    emitted: Tensor  # the filter's
    newest_presence: Tensor  # (frames, BANDS) the truth for each
    emitted_presence: Tensor
    beam: Tensor
    reference: Tensor
    wanted: Tensor


def prior_with(weights: Weights) -> Prior[LearnedState]:
    return dataclasses.replace(LEARNED, start=functools.partial(start, weights=weights))


def _misled(weights: Weights, by: float) -> Weights:
    """A copy whose presence logits are shifted."""

    def shifted(stage: Stage) -> Stage:
        bias = stage.head.bias.copy()
        bias[::OUTPUTS] += by
        return stage._replace(head=stage.head._replace(bias=bias))

    return weights._replace(listener=shifted(weights.listener), filter=shifted(weights.filter))


def record(rng: Generator, scene: Scene, weights: Weights, settings: Settings) -> Example:
    """In some scenes the loop is misled for a while, into a phantom talker or into cancelling the real one.

    A network that sees the loop only when it is right learns to repeat its belief, and cannot leave a wrong one.
    """
    error = rng.choice([0, 7, -5], p=[0.6, 0.4, 0] if scene.kind == "empty" else [0.86, 0.09, 0.05])
    wrong, put_right_at = _misled(weights, error), rng.integers(20, 140)
    frames = len(scene.wanted) // FRAMING.hop
    spectra = stft(scene.mixture, FRAMING)[:frames]
    engine = Engine(FRAMING, spectra.shape[1], settings, prior_with(wrong))
    evidence, seen = engine.state.emitted, engine.state.prior.features
    features = np.empty((frames, 2, BANDS * FEATURES), np.float32)
    beam, reference = np.empty((2, frames, BINS), np.complex64)
    for frame in range(frames):
        if frame == put_right_at:
            wrong.listener.head.bias[:], wrong.filter.head.bias[:] = (
                weights.listener.head.bias,
                weights.filter.head.bias,
            )
        engine.run(spectra[frame : frame + 1])
        features[frame], beam[frame], reference[frame] = seen, evidence.beam, evidence.reference

    wanted = stft(scene.wanted[:, None], FRAMING)[:frames, 0, 1:]
    speech, rest = (np.add.reduceat(abs(part) ** 2, EDGES[:-1], 1) for part in (wanted, spectra[:, 0, 1:] - wanted))
    presence = torch.from_numpy(speech / (speech + rest + 1e-20))
    scale = 1 / np.sqrt(np.mean(abs(wanted) ** 2) + 0.05 * np.mean(abs(reference) ** 2) + 1e-20)

    def planes(spectrum: np.ndarray) -> Tensor:
        return torch.from_numpy(np.stack([spectrum.real, spectrum.imag], 1) * np.float32(scale))

    def late(rows: Tensor) -> Tensor:
        return torch.cat([torch.zeros_like(rows[: settings.lag]), rows[: frames - settings.lag]])

    newest, emitted = torch.from_numpy(features).bfloat16().unbind(1)
    return Example(newest, emitted, presence, late(presence), planes(beam), planes(reference), late(planes(wanted)))
