"""The training loop. Each round records fresh scenes with the current network, learns from them, and saves."""

import io
import itertools
import json
import pickle
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from streamvem.audio.destinations import atomic_file
from streamvem.chain.chain import Chain
from streamvem.enhancement.live import LiveEnhancement
from streamvem.evaluation.metrics import RATE, quality
from streamvem.frontend.stages import front_end
from streamvem.priors.interface import Prior
from streamvem.priors.weights import read_weights, save_weights, weights_from
from streamvem.settings import Settings
from streamvem.training.corpus import Corpus, load_corpora
from streamvem.training.examples import Example, prior_with, record
from streamvem.training.loss import WEIGHTS, losses
from streamvem.training.model import Memory, Network
from streamvem.training.muon import Muon
from streamvem.training.scenes import Scene, random_scenes

BATCH = 16  # scenes
PIECE = 64  # frames that one step sees; the network's memory carries over to the next piece
PASSES = 3  # over each round's scenes
LEARNING_RATE, TUNING_RATE = 2e-3, 1.3e-3
_LAG_CHANCES = [0.22, 0.06, 0.72]
_VALIDATION_SCENES = 48
_VALIDATE_EVERY = 10  # rounds


def _is_speech(scene: Scene) -> bool:
    """Whether there is enough of it for the measures."""
    power = np.square(scene.wanted).reshape(-1, 256).mean(axis=1)
    return bool(np.mean(power > 0.01 * power.max()) > 0.25)


def validation_scenes(corpus: Corpus, count: int) -> list[Scene]:
    """The same scenes on every call, all with speech."""
    scenes = random_scenes(np.random.default_rng(0), corpus)
    return list(itertools.islice((scene for scene in scenes if scene.kind != "empty" and _is_speech(scene)), count))


def validate(scenes: Sequence[Scene], prior: Prior[Any], **changes: Any) -> dict[str, float]:
    """Mean quality of the whole live chain."""
    scores = []
    for scene in scenes:
        settings = Settings(playback=scene.playback, **changes)
        stages, microphones = front_end(scene.mixture.shape[1], RATE, settings)
        chain = Chain(scene.mixture.shape[1], RATE, [*stages, LiveEnhancement(microphones, RATE, settings, prior)])
        scores.append(quality(scene.wanted, chain.run(scene.mixture)[:, 0]))
    return {name: float(np.mean([score[name] for score in scores])) for name in scores[0]}


class Trainer:
    """The network and its optimisers."""

    def __init__(self, seed: int, start: Path | None = None) -> None:
        torch.manual_seed(seed)
        self.network, self._device = Network(), "cuda" if torch.cuda.is_available() else "cpu"
        if start:
            self.network.load_arrays(read_weights(start))
        self.network.to(self._device)
        named = dict(self.network.named_parameters())
        hidden = [named.pop(name) for name in list(named) if "weight" in name and not re.search("head|activity", name)]
        self._optimisers = [
            Muon(hidden, weight_decay=0.1),
            torch.optim.AdamW(named.values(), betas=(0.9, 0.99), weight_decay=0),
        ]
        self._parts: list[Any] = [self.network, *self._optimisers]
        self._half_precision = (
            torch.cuda.is_bf16_supported if self._device == "cuda" else torch.cpu._is_avx512_bf16_supported
        )()

    def prior(self) -> Prior[Any]:
        return prior_with(weights_from(self.network.arrays()))

    def save(self, path: Path, rounds_done: int) -> None:
        content = io.BytesIO()  # PyTorch would hide why a write failed
        torch.save({"rounds_done": rounds_done, "parts": [part.state_dict() for part in self._parts]}, content)
        with atomic_file(path) as file:
            file.write(content.getbuffer())

    def restore(self, path: Path) -> int:
        try:
            saved = torch.load(io.BytesIO(path.read_bytes()), self._device, weights_only=True)
        except RuntimeError, EOFError, KeyError, ValueError, pickle.UnpicklingError:
            raise ValueError(f"{path} is damaged. Delete it to start again, or train into another folder.") from None
        if saved["parts"][0].keys() != self.network.state_dict().keys():
            raise ValueError(f"{path} is of an earlier network. Train into another folder, --from its speech.npz.")
        for part, state in zip(self._parts, saved["parts"], strict=True):
            part.load_state_dict(state)
        return int(saved["rounds_done"])

    def step(self, batch: Example, lags: torch.Tensor, memory: Memory, learning_rate: float) -> dict[str, float]:
        batch, lags = Example(*(part.to(self._device) for part in batch)), lags.to(self._device)
        features = (
            (batch.newest, batch.emitted) if self._half_precision else (batch.newest.float(), batch.emitted.float())
        )
        with torch.autocast(self._device, torch.bfloat16, enabled=self._half_precision):
            listener, filter_, activity = self.network(*features, lags, memory)
        terms = losses(listener, filter_, activity, batch)
        self.network.zero_grad()
        torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum().backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, error_if_nonfinite=True)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate
            optimiser.step()
        return {name: term.item() for name, term in terms.items()}

    def run_round(self, rng: Generator, corpus: Corpus, scenes: int, learning_rate: float) -> dict[str, float]:
        """Record `scenes` new examples and learn from them. Returns the mean of each term of the loss."""
        weights, lags = weights_from(self.network.arrays()), rng.choice(len(_LAG_CHANCES), scenes, p=_LAG_CHANCES)
        made = zip(lags.tolist(), random_scenes(rng, corpus), strict=False)
        examples = [record(rng, scene, weights, lag) for lag, scene in made]
        sums: Counter[str] = Counter()
        memories: list[Memory] = [{} for _ in range(scenes // BATCH)]
        for _ in range(PASSES):
            groups = rng.permutation(scenes).reshape(-1, BATCH)
            # Some groups start with another scene's memory, as a stream that has run for hours does.
            memories = [memory if rng.random() < 0.4 else {} for memory in memories]
            # Each group's pieces come in order, but the groups take turns at random so that steps differ.
            starts = [iter(range(0, len(examples[0].beam), PIECE)) for _ in groups]
            for turn in rng.permutation(np.repeat(range(len(groups)), len(examples[0].beam) // PIECE)):
                at, chosen = next(starts[turn]), [examples[index] for index in groups[turn]]
                batch = Example(
                    *(torch.stack([rows[at : at + PIECE] for rows in field], 1) for field in zip(*chosen, strict=True))
                )
                sums.update(self.step(batch, torch.from_numpy(lags[groups[turn]]), memories[turn], learning_rate))
                sums["steps"] += 1
        steps = sums.pop("steps")
        return {name: value / steps for name, value in sums.items()}


def train(
    speech: Sequence[Path],
    noise: Sequence[Path],
    folder: Path,
    rounds: int,
    scenes: int,
    seed: int,
    voices: Sequence[Path] = (),
    start: Path | None = None,
) -> Iterator[dict[str, float]]:
    """Train into `folder`, or go on from its checkpoint, yielding each round's figures. The weights are speech.npz.

    With `start`, those weights are tuned further, in smaller steps. `scenes` for each round is rounded up to whole
    batches. A resumed run ends with the same weights as an unbroken one.
    """
    trainer, checkpoint = Trainer(seed, start), folder / "checkpoint.pt"
    training, held_out = load_corpora(speech, noise, voices, seed)
    scenes += -scenes % BATCH
    validation = validation_scenes(held_out, min(_VALIDATION_SCENES, scenes // 4))
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(trainer.restore(checkpoint) if checkpoint.exists() else 0, rounds):
        learning_rate = (TUNING_RATE if start else LEARNING_RATE) * (1 - index / rounds)
        rng = np.random.default_rng([seed, 2, index])
        figures = {"round": index + 1, **trainer.run_round(rng, training, scenes, learning_rate)}
        if (index + 1) % _VALIDATE_EVERY == 0 or index + 1 == rounds:
            figures |= validate(validation, trainer.prior())
        save_weights(trainer.network.arrays(), folder / "speech.npz")
        trainer.save(checkpoint, index + 1)
        with (folder / "log.jsonl").open("a") as log:
            print(json.dumps(figures), file=log)
        yield figures
