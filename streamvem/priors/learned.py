"""A speech prior from a small causal network in two stages.

The listener sees each new frame and says where speech is, which steers the RTF. The filter sees the frame to
emit through the smoothed RTF, with the listener's view of up to two later frames. It gives the final presence,
which steers the noise, and the post-filter: two gains, and a correction from the speech's posterior mean and from
the frames on either side, which resolves harmonics better than one frame can.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamvem.dsp.band import MODELLED_HZ
from streamvem.jit.compiled import arrays_in, inlined, kernel
from streamvem.jit.lanes import LANES, Complexes, Floats, aligned_zeros, join, load, sigmoid, store
from streamvem.priors.echo_features import EchoHistory, describe_echo, new_echo_history, rest
from streamvem.priors.features import BANDS, FEATURES, Bands, describe, follow_level, new_bands
from streamvem.priors.interface import Prior
from streamvem.priors.layers import ADD, copy, product, vector_product
from streamvem.priors.network import CHANNELS, OUTPUTS, WIDTH, Memory, Scratch, new_memory, new_scratch, run_stage
from streamvem.priors.weights import Weights, installed_weights
from streamvem.vem.statistics import BeamStatistics, Masks

LOOK_AHEAD = 2
LARGEST_GAIN = 1.5
MASKS = 3  # a band's first outputs are the logits of the presence and of the two gains
TAPS = OUTPUTS - MASKS  # the rest are the correction's: one real, and two complex
TAP_SCALE = 0.2


class LearnedState(NamedTuple):
    weights: Weights
    listener: Memory
    filter: Memory
    heard: Floats  # (lag + 1, WIDTH) a ring of the listener's last activations
    frames: NDArray[np.int64]  # (1,) frames so far
    level: Floats
    features: Floats  # (2, 2, BANDS FEATURES) the inputs of the two stages: of the frame, and of its echo
    echoes: tuple[EchoHistory, EchoHistory]
    taps: Floats  # (TAPS, bins) scratch
    bands: Bands
    scratch: Scratch
    hop_seconds: float


def start(bins: int, lag: int, hop_seconds: float, weights: Weights | None = None) -> LearnedState:
    return LearnedState(
        weights=weights or installed_weights(),
        listener=new_memory(),
        filter=new_memory(),
        heard=aligned_zeros((lag + 1, WIDTH)),
        frames=np.zeros(1, np.int64),
        level=np.zeros(2, np.float32),
        features=aligned_zeros((2, 2, BANDS * FEATURES)),
        echoes=(new_echo_history(bins), new_echo_history(bins)),
        taps=aligned_zeros((TAPS, bins)),
        bands=new_bands(bins),
        scratch=new_scratch(),
        hop_seconds=hop_seconds,
    )


def _adopt(state: LearnedState, other: LearnedState) -> None:
    for ours, theirs in zip(
        (*state.listener, *state.filter, state.level), (*other.listener, *other.filter, other.level), strict=True
    ):
        ours[:] = theirs
    if state.taps.shape == other.taps.shape:
        for ours, theirs in zip(arrays_in(state.echoes), arrays_in(other.echoes), strict=True):
            ours[:] = theirs


@inlined
def _to_bins(by_band: Floats, output: int, bands: Bands, out: Floats) -> None:
    for k in range(len(out)):
        out[k] = by_band[bands.of_bin[k] * np.uint32(OUTPUTS) + np.uint32(output)]


@inlined
def _to_mask(by_band: Floats, output: int, scale: float, bands: Bands, out: Floats) -> None:
    _to_bins(by_band, output, bands, out)
    for k in range(0, len(out), LANES):
        store(out, k, sigmoid(load(out, k)) * scale)


@inlined
def _describe(state: LearnedState, stage: int, stats: BeamStatistics) -> bool:
    """Returns whether the frame has echo features."""
    describe(stats, state.level[0], state.bands, state.features[stage, 0])
    if stats.cancelling[0]:
        echo = state.features[stage, 1]
        describe_echo(state.echoes[stage], stats, state.level[0], state.hop_seconds, state.bands, echo)
    else:
        rest(state.echoes[stage])
    return bool(stats.cancelling[0])


@inlined
def _correct(
    logits: Floats, taps: Floats, bands: Bands, stats: BeamStatistics, half_overlap: bool, out: Complexes
) -> None:
    """out = t0 E[s] + (t1 + i t2) previous beam + (t3 + i t4) next beam. Those were learned at half a window's hop."""
    for tap in range(TAPS):
        _to_bins(logits, MASKS + tap, bands, taps[tap])
    for k in range(0, len(out), LANES):
        before = load(stats.previous_beam, k) * join(load(taps[1], k), load(taps[2], k))
        after = load(stats.next_beam, k) * join(load(taps[3], k), load(taps[4], k))
        posterior = load(stats.beam, k) * (load(stats.posterior_gain, k) * load(taps[0], k))
        store(out, k, (posterior + (before + after) * (load(bands.turn, k) * np.float32(half_overlap))) * TAP_SCALE)


@kernel
def _expect(state: LearnedState, stats: BeamStatistics, masks: Masks) -> None:
    weights, scratch = state.weights, state.scratch
    activations = scratch.padded[CHANNELS:-CHANNELS]
    follow_level(stats, state.hop_seconds, state.level)
    copy(weights.listener_start, activations)
    run_stage(weights.listener, state.listener, state.features[0], _describe(state, 0, stats), scratch)
    copy(activations, state.heard[state.frames[0] % len(state.heard)])
    state.frames[0] += 1
    _to_mask(scratch.logits, 0, 1.0, state.bands, masks.presence)


@kernel
def _refine(state: LearnedState, stats: BeamStatistics, masks: Masks) -> None:
    weights, scratch, heard, bands = state.weights, state.scratch, state.heard, state.bands
    activations, ahead, spare = scratch.padded[CHANNELS:-CHANNELS], min(len(heard) - 1, LOOK_AHEAD), scratch.quantised
    copy(weights.filter_start[ahead], activations)
    product(heard[state.frames[0] % len(heard)], CHANNELS, weights.from_now, activations, ADD, spare)
    product(heard[(state.frames[0] + ahead) % len(heard)], CHANNELS, weights.from_ahead, activations, ADD, spare)
    run_stage(weights.filter, state.filter, state.features[1], _describe(state, 1, stats), scratch)
    _to_mask(scratch.logits, 0, 1.0, bands, masks.presence)
    _to_mask(scratch.logits, 1, LARGEST_GAIN, bands, masks.beam_gain)
    _to_mask(scratch.logits, 2, 1.0, bands, masks.reference_gain)
    half_overlap = len(masks.presence) < 1.25 * 2 * MODELLED_HZ * state.hop_seconds
    _correct(scratch.logits, state.taps, bands, stats, half_overlap, masks.correction)
    vector_product(state.filter.whole, weights.activity, scratch.summary[:LANES], spare)
    masks.activity[0] = scratch.summary[0]


LEARNED = Prior(LearnedState, start, _adopt, _expect, _refine, lambda state: state.weights.model)
