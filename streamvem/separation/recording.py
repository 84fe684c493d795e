"""`separate`, for a whole recording."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from os import PathLike
from tempfile import TemporaryFile
from typing import IO, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamvem.audio.health import health_throughout
from streamvem.batch.segments import Segments
from streamvem.dsp.blas import one_blas_thread
from streamvem.dsp.lanes import Floats
from streamvem.dsp.stft import LOUDEST
from streamvem.limits import MAX_TALKERS, check_format
from streamvem.priors.mixture import TalkerModel
from streamvem.recording import Processor
from streamvem.samples import as_columns, made_safe
from streamvem.selection import stand_in
from streamvem.separation.echoes import echo_among
from streamvem.separation.naming import order_by_talker
from streamvem.separation.roster import Roster
from streamvem.separation.segment import separate_segment
from streamvem.separation.settings import SeparationSettings, Talkers
from streamvem.separation.status import Talker
from streamvem.separation.votes import Voter, Votes, no_votes
from streamvem.separator import Separator
from streamvem.wiring import Wiring

Models = Sequence[TalkerModel | str | PathLike[str]]
_STEP = 1 << 16
_NAMING_SECONDS = 60


class _Batch:
    """Follows the talkers from segment to segment, so that each stays on one output."""

    def __init__(
        self,
        channels: int,
        sample_rate: int,
        outputs: int | None,
        settings: SeparationSettings,
        pulse: Callable[[], None],
    ) -> None:
        wiring = Wiring(channels, settings)
        self._settings, self._sample_rate, self._pulse = wiring.resolved(settings), sample_rate, pulse
        self.roster = Roster(wiring.microphones, outputs, self._settings)
        self._segments = Segments(wiring, sample_rate, self._separate, self.roster.delays.shape[:1])
        self._last = False

    def process(self, block: ArrayLike) -> Floats:
        return self._segments.process(block)

    def flush(self) -> Floats:
        self._last = True
        return self._segments.flush()

    @one_blas_thread()
    def _separate(self, segment: Floats) -> Floats:
        roster, health = self.roster, health_throughout(segment, self._sample_rate)
        roster.use(health.used, stand_in(self._settings, health, health.used))
        audio = made_safe(segment.take(roster.microphones, axis=1), LOUDEST)
        if audio.shape[1] == 1:
            return self._outputs(audio, no_votes(1), [])
        votes, known = Voter(audio.shape[1], self._sample_rate).hear(audio), roster.count
        roster.update(votes, everyone_spoke=self._last)
        while True:
            out = self._outputs(audio, votes, roster.heard(votes).tolist())
            if roster.count == known or (self._last and not roster.counting):
                return out
            if (echo := echo_among(out[:, : roster.count], self._sample_rate, audio.shape[1], known)) is None:
                return out
            roster.dismiss(echo)

    def _outputs(self, audio: Floats, votes: Votes, heard: list[int]) -> Floats:
        out = np.zeros((len(audio), len(self.roster.delays)), np.float32)
        if heard:
            delays = self.roster.all_delays()[heard]
            out[:, heard] = separate_segment(audio, self._sample_rate, delays, votes, self._pulse)
        else:
            out[:, 0] = audio[:, 0]  # nobody can be told apart, and nothing may be lost
        return out


class Separation:
    """Separates a recording of any length in bounded memory: `add` its blocks, `finish`, then read `blocks()`.

    How many talkers there are, and who they are, is known only at the end, so the outputs wait in files from `store`.
    `pulse` is called during long steps, and may raise to stop. Keywords are the fields of `SeparationSettings`.
    """

    def __init__(
        self,
        channels: int,
        sample_rate: int,
        talkers: Talkers,
        models: Models = (),
        *,
        pulse: Callable[[], None] = lambda: None,
        store: Callable[[], IO[bytes]] = TemporaryFile,
        **settings: Any,
    ) -> None:
        check_format(channels, sample_rate)
        chosen = SeparationSettings(**settings)
        chosen.check_channels(channels)
        self._sample_rate, self._outputs = int(sample_rate), chosen.outputs_for(talkers)
        self._models = _loaded(models, self._outputs)
        self._processor: Processor
        self._talkers: Callable[[], list[Talker]]
        if chosen.mode == "live":
            live = Separator(channels, sample_rate, talkers, **settings)
            self._processor, self._talkers = live, lambda: live.status().talkers
        else:
            batch = _Batch(int(channels), self._sample_rate, self._outputs, chosen, pulse)
            self._processor, self._talkers = batch, batch.roster.talkers
        self._closing = ExitStack()
        self._files = [self._closing.enter_context(store()) for _ in range(self._outputs or MAX_TALKERS)]
        self._samples = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def add(self, block: ArrayLike) -> None:
        """Take the next (samples, channels)."""
        self._keep(self._processor.process(block))

    def finish(self) -> list[Talker]:
        """Who is on each output: first the enrolled talkers in their order, then the rest."""
        self._keep(self._processor.flush())
        talkers = self._talkers()
        count = self._outputs or max(sum(talker.delays_s is not None for talker in talkers), len(self._models), 1)
        self._files, order = self._files[:count], list(range(count))
        if self._models:
            order = order_by_talker(self._loudest_seconds(), self._sample_rate, self._models)
        self._files = [self._files[output] for output in order]
        names = [model.name for model in self._models]
        taken = {name.casefold() for name in names}
        names += [name for n in range(len(names), 3 * MAX_TALKERS) if (name := f"talker{n + 1}") not in taken]
        return [talkers[output].model_copy(update={"name": name}) for output, name in zip(order, names, strict=False)]

    def blocks(self, samples: int = _STEP) -> Iterator[Floats]:
        """The outputs, (samples, talkers) at a time."""
        for start in range(0, self._samples, samples):
            yield np.column_stack([_read(file, start, min(samples, self._samples - start)) for file in self._files])

    def _keep(self, out: Floats) -> None:
        for file, column in zip(self._files, out.T, strict=True):
            if column.any():  # silence is left as a hole, which takes no room
                file.seek(self._samples * column.itemsize)
                file.write(column.tobytes())
        self._samples += len(out)

    def _loudest_seconds(self) -> Floats:
        """(samples, outputs): each output's own loudest seconds, which hold its talker however late that one speaks."""
        second = self._sample_rate
        if self._samples <= _NAMING_SECONDS * second:
            return np.column_stack([_read(file, 0, self._samples) for file in self._files])
        levels = np.array([block.std(axis=0) for block in self.blocks(second)])
        starts = np.sort(np.argsort(levels, axis=0)[-_NAMING_SECONDS:], axis=0) * second
        each = zip(self._files, starts.T, strict=True)
        return np.column_stack([np.concatenate([_read(file, at, second) for at in own]) for file, own in each])


def _read(file: IO[bytes], start: int, samples: int) -> Floats:
    file.seek(4 * start)
    return np.frombuffer(file.read(4 * samples).ljust(4 * samples, b"\0"), np.float32)


def _loaded(models: Models, outputs: int | None) -> list[TalkerModel]:
    if isinstance(models, str | PathLike | TalkerModel):
        models = [models]
    if len(models) > (outputs or MAX_TALKERS):
        raise ValueError(
            f"{len(models)} talker models need as many outputs, and there are at most {outputs or MAX_TALKERS}: "
            "give only the models of those who speak, or separate more talkers"
        )
    loaded = [model if isinstance(model, TalkerModel) else TalkerModel.load(model) for model in models]
    names = [model.name.casefold() for model in loaded]
    if twice := [model.name for model in loaded if names.count(model.name.casefold()) > 1]:
        raise ValueError(f"two talker models are named {twice[0]}: give each once, or enrol one under another name")
    return loaded


def separate(audio: ArrayLike, sample_rate: int, talkers: Talkers, models: Models = (), **settings: Any) -> Floats:
    """Separate (samples, channels) to (samples, talkers), each talker as the reference microphone hears them.

    `talkers="auto"` counts them. With `models`, output i is the talker of `models[i]`. Other keywords are the fields
    of `SeparationSettings`.
    """
    columns = as_columns(audio)
    with Separation(columns.shape[1], sample_rate, talkers, models, store=io.BytesIO, **settings) as separation:
        for at in range(0, len(columns), _STEP):
            separation.add(columns[at : at + _STEP])
        out = np.empty((len(columns), len(separation.finish())), np.float32)
        for at, block in zip(range(0, len(out), _STEP), separation.blocks(_STEP), strict=True):
            out[at : at + _STEP] = block
    return out
