"""The odds that each bin comes from the sector, and how they bend a prior's verdict.

What comes from outside loses its speech presence. So it never teaches the channel, it joins the noise, and the beam
turns a null on it. The odds also lower the post-filter's gains.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamvem.dsp.compiled import inlined, kernel
from streamvem.dsp.lanes import (
    LANES,
    Complexes,
    Floats,
    Real,
    abs2,
    aligned_zeros,
    load,
    maximum,
    pack,
    sigmoid,
    splat,
    sqrt,
    store,
    unpack,
)
from streamvem.focus.scan import Scan, new_scan, scan_frame
from streamvem.focus.sides import Sides, compare, learn, new_sides, unlearn
from streamvem.focus.tuning import TUNING, Tuning, rate
from streamvem.spatial.geometry import Layout, layout_of
from streamvem.spatial.sector import Sector, grid_for
from streamvem.vem.evidence import TINY, Evidence, Verdict
from streamvem.vem.window import nearest_bins

_CERTAIN = 20.0
_REACH = 6  # bins to each side


class Odds(NamedTuple):
    scan: Scan
    sides: Sides
    ring: Floats  # (lag + 1, bins) log odds of inside
    frames: NDArray[np.int64]  # (2,) frames so far, and audible frames
    votes: Floats  # (2, 2) the quick and the slow mean of the votes inside and outside
    tail: Floats  # (2, bins) recent power, and the mean of the cues weighted by it
    power: Floats  # (bins,) scratch, like the rest
    scanned: Floats  # (bins,)
    cues: Floats  # (bins + 2 LANES,) with zeros at both ends
    hop_seconds: float
    tuning: Tuning


def new_odds(layout: Layout, bins: int, bin_hz: float, lag: int, hop_seconds: float) -> Odds:
    """Not aimed yet. The frames that are already on their way pass."""
    hz = np.arange(1, bins + 1, dtype=np.float32) * np.float32(bin_hz)
    odds = Odds(
        scan=new_scan(layout, hz, TUNING),
        sides=new_sides(layout, hz, TUNING),
        ring=aligned_zeros((lag + 1, bins)),
        frames=np.zeros(2, np.int64),
        votes=np.zeros((2, 2), np.float32),
        tail=aligned_zeros((2, bins)),
        power=aligned_zeros(bins),
        scanned=aligned_zeros(bins),
        cues=aligned_zeros(bins + 2 * LANES),
        hop_seconds=hop_seconds,
        tuning=TUNING,
    )
    odds.ring[:] = _CERTAIN
    return odds


@functools.cache
def no_odds() -> Odds:
    """A stand-in of the same type that is never run, so that one compiled engine serves with and without a focus."""
    layout = layout_of([[0, 0], [0.1, 0]])
    assert layout is not None
    return new_odds(layout, LANES, 1, 0, 1.0)


def aim(odds: Odds, sector: Sector) -> float:
    """Returns how much has changed sides, from 0 to 1: of the sector, or of the recent sound if that is more."""
    scan, inside = odds.scan, sector.membership(grid_for(sector.layout))
    crossed = abs(inside - scan.inside)
    changed = min(float(max(crossed.sum() / np.maximum(inside, scan.inside).sum(), crossed @ scan.prior)), 1)
    scan.inside[:] = inside
    if changed:
        unlearn(odds.sides, changed)
        for memory in (odds.votes, odds.tail):
            memory *= 1 - changed
    return changed


def adopt_odds(odds: Odds, other: Odds) -> None:
    """Take over the aim of another on the same array, and what it has learned."""
    nearest = nearest_bins(len(odds.power), len(other.power))
    pack(odds.sides.covariance, unpack(other.sides.covariance)[nearest])
    pack(odds.sides.frames, unpack(other.sides.frames)[nearest])
    odds.scan.inside[:], odds.scan.prior[:] = other.scan.inside, other.scan.prior
    odds.scan.levels[:], odds.votes[:], odds.frames[1] = other.scan.levels, other.votes, other.frames[1]


@inlined
def _limited(odds: Real, most: float) -> Real:
    return odds / sqrt(1 + odds * odds * (1 / most**2))


@inlined
def _lead(odds: Odds, row: int, memory: float, inside: float, outside: float) -> float:
    """Add a frame's votes to one of their running means. Returns ln(inside / outside) for that mean."""
    votes, step, least = odds.votes[row], rate(odds.hop_seconds, memory), odds.tuning.least_votes
    votes[0] += (inside + least - votes[0]) * step
    votes[1] += (outside + least - votes[1]) * step
    return math.log(votes[0] / votes[1])


@kernel
def _weigh(odds: Odds, spectrum: Complexes, out: Floats) -> None:
    """Fill out (bins,) for an audible frame (N, bins). Each bin's cue is pooled with those beside it and before it."""
    t, bins = odds.tuning, len(out)
    for k in range(0, bins, LANES):
        power = splat(TINY)
        for n in range(len(spectrum)):
            power += abs2(load(spectrum[n], k))
        store(odds.power, k, power)
    inside, outside = scan_frame(odds.scan, t, odds.hop_seconds, odds.frames[1], spectrum, odds.power, odds.scanned)
    quick, slow = _lead(odds, 0, t.quick, inside, outside), _lead(odds, 1, t.slow, inside, outside)
    for k in range(0, bins, LANES):
        scanned, compared = _limited(load(odds.scanned, k), t.surest), compare(odds.sides, t, spectrum, k // LANES)
        store(odds.scanned, k, scanned)
        store(odds.cues, k + LANES, t.scan_weight * scanned + t.sides_weight * _limited(compared, t.surest))
    shared = t.quick_weight * quick + t.slow_weight * slow + t.lead_weight * min(max(quick, slow) + t.lead, 0)
    taught, kept = t.teach_quick * quick + t.teach_slow * slow + t.teach_bias, 1 - rate(odds.hop_seconds, t.tail)
    for k in range(0, bins, LANES):
        own, wide, power = load(odds.cues, k + LANES), splat(0), load(odds.power, k)
        for offset in range(-_REACH, _REACH + 1):
            wide += load(odds.cues, k + LANES + offset) * ((_REACH + 1 - abs(offset)) / (_REACH + 1) ** 2)
        recent, tail = load(odds.tail[0], k) * kept + power, load(odds.tail[1], k)
        tail += (own - tail) * (power / recent)
        store(odds.tail[0], k, recent)
        store(odds.tail[1], k, tail)
        store(out, k, maximum(t.own_weight * own + t.wide_weight * wide + t.tail_weight * tail + shared, -_CERTAIN))
        lesson = t.teach_scan * load(odds.scanned, k) + t.teach_wide * wide + t.teach_tail * tail + taught
        learn(odds.sides, t, odds.hop_seconds, k // LANES, lesson)


@inlined
def _scale_presence(odds: Odds, row: Floats, verdict: Verdict) -> None:
    for k in range(0, len(row), LANES):
        store(verdict.presence, k, load(verdict.presence, k) * sigmoid(load(row, k) + odds.tuning.presence_bias))


@kernel
def narrow_expected(odds: Odds, spectrum: Complexes, audible: bool, verdict: Verdict) -> None:
    """Take the newest frame (N, bins), and keep the sector's share of the presence that the prior expects in it."""
    row = odds.ring[odds.frames[0] % len(odds.ring)]
    if audible:
        _weigh(odds, spectrum, row)
    odds.frames[0] += 1
    odds.frames[1] += audible
    _scale_presence(odds, row, verdict)


@kernel
def narrow_refined(odds: Odds, evidence: Evidence, verdict: Verdict) -> None:
    """Likewise for the frame to emit. The beam itself is lowered, not its gain, since `asr` mixes in the bare beam."""
    t, row = odds.tuning, odds.ring[odds.frames[0] % len(odds.ring)]
    _scale_presence(odds, row, verdict)
    for k in range(0, len(row), LANES):
        sloped = load(row, k) * t.gain_slope
        store(evidence.beam, k, load(evidence.beam, k) * sigmoid(sloped + t.beam_bias))
        store(verdict.reference_gain, k, load(verdict.reference_gain, k) * sigmoid(sloped + t.reference_bias))
