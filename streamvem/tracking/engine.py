"""The tracker in the STFT domain, frame after frame."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamvem.dsp.blas import one_blas_thread
from streamvem.dsp.stft import Framing
from streamvem.jit.compiled import kernel
from streamvem.jit.handle import Handle
from streamvem.jit.lanes import Complexes
from streamvem.spatial.geometry import Layout
from streamvem.tracking.fits import Fits, explain, fit_track, measure_track, new_fits
from streamvem.tracking.frame import Frame, new_frame, take_frame
from streamvem.tracking.life import age, begin_trial, free_slot, weigh_evidence
from streamvem.tracking.search import Search, find_delays, new_search, prepare_search
from streamvem.tracking.tracks import (
    FREE,
    SLOTS,
    Tracks,
    new_tracks,
    note_news,
    predict_place,
    since,
    sounds,
    update_place,
)
from streamvem.tracking.tuning import TUNING, Tuning
from streamvem.tracking.voice import Network, Voices, hear_voice, new_voices, shipped_network

_SEARCH_EVERY = 2  # frames, at most


class State(NamedTuple):
    frame: Frame
    tracks: Tracks
    fits: Fits
    search: Search
    voices: Voices
    searched: NDArray[np.int64]  # (2,) the frames of the last search, and of the last review
    tuning: Tuning


@kernel
def _begin_search(
    frame: Frame, tracks: Tracks, fits: Fits, search: Search, searched: NDArray[np.int64], tuning: Tuning
) -> bool:
    """Now and then it reviews all the onsets, since a track in the wrong place can explain enough to hide the right."""
    (onsets, unexplained), now = explain(fits, frame, tracks), tracks.clock[0]
    review = onsets > tuning.review and since(tracks, searched[1]) > tuning.between_reviews
    if not (review or unexplained > tuning.search) or now - searched[0] < _SEARCH_EVERY or free_slot(tracks) < 0:
        return False
    searched[: 1 + review] = now
    prepare_search(search, frame, frame.weights if review else fits.unexplained)
    return True


@kernel
def _run(engine: Handle[State], spectra: Complexes) -> None:
    """Take spectra (frames, N or N + 2, all bins)."""
    frame, tracks, fits, search, voices, searched, tuning = engine.state
    for j in range(len(spectra)):
        take_frame(frame, tuning, spectra[j])
        for slot in range(SLOTS):
            if tracks.records[slot].state != FREE:
                fit_track(fits, frame, tracks, tuning, slot)
        if _begin_search(frame, tracks, fits, search, searched, tuning):
            slot = free_slot(tracks)
            find_delays(search, tracks.delays[slot])
            begin_trial(tracks, tuning, slot)
            fit_track(fits, frame, tracks, tuning, slot)
        for slot in range(SLOTS):
            if tracks.records[slot].state != FREE:
                measure_track(fits, frame, tracks, tuning, slot)
        for slot in range(SLOTS):
            if tracks.records[slot].state != FREE:
                weigh_evidence(tracks, tuning, slot)
                if sounds(tracks, tuning, slot):
                    hear_voice(voices, fits, frame, tracks, tuning, slot)
                if tracks.records[slot].evidence:
                    update_place(tracks, tuning, slot)
                predict_place(tracks, tuning, slot)
        for slot in range(SLOTS):
            age(tracks, tuning, slot)
        tracks.clock[0] += 1


@kernel
def _has_news(engine: Handle[State]) -> bool:
    return note_news(engine.state.tracks, engine.state.tuning)


class TrackingEngine:
    """Tracks the sounds in one stream of standard STFT frames, from two microphones or more."""

    @one_blas_thread()
    def __init__(
        self,
        sample_rate: int,
        microphones: int,
        layout: Layout | None,
        tuning: Tuning = TUNING,
        network: Network | None = None,
    ) -> None:
        framing = Framing.standard(sample_rate)
        frame = new_frame(framing, microphones, layout, tuning)
        self.state = State(
            frame,
            new_tracks(microphones, layout, framing.hop_seconds),
            new_fits(*frame.x.shape),
            new_search(microphones, layout, framing.bin_hz),
            new_voices(network or shipped_network()),
            np.zeros(2, np.int64),
            tuning,
        )
        self.tracks, self._handle = self.state.tracks, Handle(self.state)

    def run(self, spectra: Complexes) -> None:
        """(frames, N, bins). Two more channels are an estimated echo and its playback."""
        _run(self._handle, spectra)

    def has_news(self) -> bool:
        """Whether a talker has come, gone, moved a little, spoken or fallen silent since it last said so."""
        return _has_news(self._handle)

    def adopt(self, other: TrackingEngine, delays: NDArray[np.float64]) -> None:
        """Go on with another's tracks, whose delays (SLOTS, N) at these microphones are given."""
        new, old = self.state, other.state
        new.tracks.records[:], new.tracks.clock[:] = old.tracks.records, old.tracks.clock
        new.tracks.delays[:], new.tracks.records["moved"] = delays - delays.mean(axis=1, keepdims=True), True
        new.voices.memory[:], new.frame.counts[:] = old.voices.memory, old.frame.counts
        np.asarray(new.frame.levels)[:] = np.asarray(old.frame.levels)
