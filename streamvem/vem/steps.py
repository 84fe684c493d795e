"""Variational EM over a sliding window of frames.

For each frame the engine calls `predict`, `infer` and `update`, and asks the prior in between.
"""

import math

from streamvem.dsp.linalg import accumulate, cholesky, energy, inner, mean_power, whiten
from streamvem.jit.compiled import inlined, kernel
from streamvem.jit.handle import Handle
from streamvem.jit.lanes import (
    LANES,
    TINY,
    ComplexArray,
    Complexes,
    Floats,
    Real,
    RealArray,
    abs2,
    clip,
    conj,
    exp,
    join,
    load,
    log,
    maximum,
    minimum,
    real,
    splat,
    sqrt,
    store,
    total,
)
from streamvem.vem.constants import Model
from streamvem.vem.kalman import backward, condition, forward
from streamvem.vem.speech import infer_precision, infer_speech
from streamvem.vem.statistics import BeamStatistics, at_reference, measure
from streamvem.vem.window import VAGUE, Frames, Noise, Track, Window

_SETTLED_FRAMES = 8  # that the noise must rest on, in the mean over a block
_LEAD = 2.5
_CERTAIN = 0.02  # a bin whose RTF has less variance is trusted no more for it
ABSURD_SNR = 1e7  # a frame this far over the noise is a glitch, and teaches the RTF nothing


@inlined
def _raised(base: Real, exponent: float) -> Real:
    return exp(log(maximum(base, 1e-4)) * exponent)


@inlined
def _smooth(frames: Frames, track: Track, b: int, since: int, first: int) -> None:
    """Filter the rows after `since`, and smooth back to row `first`."""
    rtf, variance, drift = frames.rtf[b], frames.variance[b], track.frame_drift[b]
    forward(
        frames.z[b, since:], frames.speech[b, since:], frames.power[b, since:], drift, rtf[since:], variance[since:]
    )
    backward(drift, rtf, variance, first)


@kernel
def _measure_row(frames: Frames, noise: Noise, mix: RealArray, row: int, stats: BeamStatistics) -> None:
    x, z = frames.x, frames.z
    for b in range(len(x)):
        rtf, variance = frames.rtf[b, row], frames.variance[b, row, 0]
        measure(stats, b * LANES, x[b, row - 1 :], z[b, row - 1 :], rtf, variance, noise.root[b], mix[b])
        store(stats.reference, b * LANES, frames.heard[b, row])
        store(stats.noise, b * LANES, noise.power[b])
        store(stats.noise_frames, b * LANES, noise.frames[b])
    stats.microphones[0] = x.shape[2] * frames.audible[row]


@inlined
def _shift_in(frames: Frames, spectrum: Complexes, mix: RealArray, b: int) -> None:
    """Move one block's rows up, and put the frame (N, bins) in the last."""
    x, z, newest = frames.x[b], frames.z[b], frames.x.shape[1] - 1
    for row in range(newest):
        for n in range(len(spectrum)):
            x[row, n], z[row, n] = x[row + 1, n], z[row + 1, n]
        frames.expected[b, row], frames.weight[b, row] = frames.expected[b, row + 1], frames.weight[b, row + 1]
        frames.speech[b, row], frames.power[b, row] = frames.speech[b, row + 1], frames.power[b, row + 1]
        frames.precision[b, row], frames.heard[b, row] = frames.precision[b, row + 1], frames.heard[b, row + 1]
    for n in range(len(spectrum)):
        x[newest, n] = load(spectrum[n], b * LANES)
    frames.heard[b, newest] = at_reference(mix, x[newest])
    frames.speech[b, newest], frames.power[b, newest] = join(0, 0), splat(0)


@inlined
def _whiten_window(frames: Frames, noise: Noise, track: Track, model: Model, b: int) -> None:
    """L L^H = T^-1 with diagonal loading. Then z = L^-1 x for every row, and row 0's RTF is the track's, whitened.

    The blocks take turns to renew L. One that keeps it has only the newest row to whiten.
    """
    root, pivots, clock, since = noise.root[b], noise.pivots[b], noise.clock[0], frames.x.shape[1] - 1
    if (clock + b) % model.factoring_frames == 0 or not clock or total(noise.frames[b]) < _SETTLED_FRAMES * LANES:
        noise.power[b], seen, since = mean_power(noise.covariance[b]) + TINY, 1 + noise.frames[b], 0
        loading = noise.power[b] * (model.loading + model.young_loading / (seen * seen))
        cholesky(noise.covariance[b], loading, root, pivots)
    whiten(root, pivots, frames.x[b, since:], frames.z[b, since:])
    whiten(root, pivots, track.mean[b], frames.rtf[b])
    power = noise.power[b]
    frames.variance[b, 0, 0] = track.variance[b] / power
    track.frame_drift[b, 0] = track.process_noise_slope[b] * track.drift[0] / power


@kernel
def predict(window: Window, spectrum: Complexes, audible: bool, stats: BeamStatistics) -> None:
    """Take a frame (N, bins), hold T fixed, and measure the frame through the predicted RTF."""
    frames, noise = window.frames, window.noise
    blocks, rows, microphones = frames.x.shape
    newest = rows - 1
    for row in range(newest):
        frames.audible[row] = frames.audible[row + 1]
    frames.audible[newest] = audible
    first_sound = audible and total(noise.frames[0]) == 0
    for b in range(blocks):
        _shift_in(frames, spectrum, window.mix[b], b)
        if first_sound:
            noise.frames[b] = splat(0.1)
            for n in range(microphones):
                noise.covariance[b, n, n] = join(energy(frames.x[b, newest]) * (0.3 / microphones), 0)
        _whiten_window(frames, noise, window.track, window.model, b)
        _smooth(frames, window.track, b, 0, newest)
    noise.clock[0] += 1
    _measure_row(frames, noise, window.mix, newest, stats)


@inlined
def _set_speech_prior(frames: Frames, noise: Noise, model: Model, row: int, presence: Floats) -> None:
    """Set one row's prior from the speech presence, and start q(s) at the reference microphone as V-C does."""
    for b in range(len(frames.x)):
        share, heard = load(presence, b * LANES), frames.heard[b, row]
        snr = abs2(heard) / noise.power[b]
        weight = _raised(share, model.presence_exponent) / ((1 + model.mismatch * snr) * (1 + snr * (1 / ABSURD_SNR)))
        expected = share * abs2(heard) + 1e-4 * noise.power[b]
        frames.weight[b, row], frames.expected[b, row], frames.precision[b, row] = weight, expected, 1 / expected
        frames.speech[b, row], frames.power[b, row] = heard * weight, abs2(heard) * weight


@kernel
def infer(window: Window, presence: Floats, iterations: int, stats: BeamStatistics) -> None:
    """Run E-a, E-s and E-tau over the window, given the newest frame's presence, and describe the frame to emit.

    The last pass stops after E-a: its E-s is the prior's post-filter.
    """
    frames, model = window.frames, window.model
    blocks, rows, microphones = frames.x.shape
    emitted = rows - 1 - window.lag
    _set_speech_prior(frames, window.noise, model, rows - 1, presence)
    for b in range(blocks):
        since = rows - 2  # `predict` has filtered the earlier rows
        for _ in range(iterations - 1):
            _smooth(frames, window.track, b, since, 1)
            since = 0
            for row in range(1, rows):
                rtf, heard = frames.rtf[b, row], frames.heard[b, row]
                matched, uncertainty = inner(rtf, frames.z[b, row]), frames.variance[b, row, 0] * microphones
                speech, power = infer_speech(matched, energy(rtf), uncertainty, frames.precision[b, row])
                rate = model.speech_shape * frames.expected[b, row]
                frames.precision[b, row] = infer_precision(model.speech_shape, rate, power)
                # Regressing on the model's own output alone cannot leave a wrong RTF.
                frames.speech[b, row] = (heard + (speech - heard) * model.trust) * frames.weight[b, row]
                frames.power[b, row] = (abs2(heard) + (power - abs2(heard)) * model.trust) * frames.weight[b, row]
        _smooth(frames, window.track, b, since, emitted)
        gain, rest = energy(frames.rtf[b, emitted]), frames.variance[b, emitted, 0] * microphones + TINY
        store(stats.posterior_gain, b * LANES, gain / (gain + rest + frames.precision[b, emitted]))
    _measure_row(frames, window.noise, window.mix, emitted, stats)


@inlined
def _learn_noise(
    noise: Noise, model: Model, hop_seconds: float, b: int, x: ComplexArray, presence: Real, whitened: Real
) -> None:
    """E-T with forgetting: (48) and (49) for a frame x (N,), weighted by the absence of speech."""
    excess = clip(log(minimum(whitened, 30 * energy(x) / (len(x) * noise.power[b]))), -6, 6)
    # A frame far under the estimate shows it to be too high, whatever the prior says.
    absence = maximum(_raised(1 - presence, model.absence_exponent), minimum(-3 - excess, 1))
    noise.surprise[b] += (excess - noise.surprise[b]) * absence * (hop_seconds / 0.25)
    # Noise that stays far from its estimate has changed, so the memory shortens; sooner for a fall than a rise.
    stale = clip(maximum(noise.surprise[b] - 2, -1.5 - noise.surprise[b]), 0, 1)
    remembered = noise.frames[b] * (1 - stale * absence * (hop_seconds / 0.15))
    noise.frames[b] = minimum(remembered + absence, model.noise_memory / hop_seconds)
    share = absence / (noise.frames[b] + 0.1)
    collapse = exp(minimum(maximum(noise.surprise[b], excess) + 3, 0) * (hop_seconds / 0.06))
    accumulate(noise.covariance[b], (1 - share) * collapse, share / maximum(whitened * (1 / model.outlier), 1), x)


@inlined
def _filter_oldest(frames: Frames, track: Track, noise_power: Real, b: int, weight: Real) -> Real:
    """Filter row 1 into the track. Returns how far the step agrees with those before it, from -1 to 1."""
    mean, heading, x = track.mean[b, 0], track.heading[b], frames.x[b, 1]
    gain = condition(frames.variance[b, 0, 0] + track.frame_drift[b, 0], frames.power[b, 1])
    track.variance[b] = minimum(gain * noise_power, VAGUE)
    taken, dropped = conj(frames.speech[b, 1]) * gain, frames.power[b, 1] * gain
    length = splat(1e-12)
    for n in range(len(x)):
        length += abs2(taken * x[n] - mean[n] * dropped)
    scale, agreement = 1 / sqrt(length), splat(0)
    for n in range(len(x)):
        step = taken * x[n] - mean[n] * dropped
        mean[n] += step
        agreement += real(conj(heading[n]) * step) * scale
        heading[n] += (step * scale - heading[n]) * (weight * 0.2)
    return agreement


@kernel
def update(window: Window, presence: Floats, stats: BeamStatistics) -> None:
    """Learn the noise from the emitted frame, given its final presence; pass the oldest on; update the drift.

    (68) is at rest when the RTF's steps are uncorrelated, so the M-step raises the drift while they agree,
    pooled over the bins with speech, and lowers it while they do not.
    """
    frames, noise, track, model = window.frames, window.noise, window.track, window.model
    emitted = frames.x.shape[1] - 1 - window.lag
    _set_speech_prior(frames, noise, model, emitted, presence)
    excess, votes = splat(0), splat(0)
    for b in range(len(frames.x)):
        if frames.audible[emitted]:
            share, whitened = load(presence, b * LANES), load(stats.whitened, b * LANES)
            _learn_noise(noise, model, window.hop_seconds, b, frames.x[b, emitted], share, whitened)
        weight = minimum(frames.power[b, 1] / noise.power[b] * 0.2, 1)
        excess += (_filter_oldest(frames, track, noise.power[b], b, weight) - model.still_agreement) * weight
        votes += weight
    drift = track.drift[0] * math.exp(model.drift_rate * total(excess) / (total(votes) + 0.04 * len(presence)))
    track.drift[0] = min(max(drift, model.least_drift), model.most_drift)


@kernel
def read_rtf(handle: Handle[Track], rtf: Complexes, trust: Floats) -> None:
    """rtf (N, bins) = mean + lead |mean| heading, and trust (bins,) = 1 / (variance + a floor).

    The mean trails a moving talker, and its recent steps point at where the talker is by now.
    """
    track = handle.state
    for b in range(len(track.mean)):
        mean = track.mean[b, 0]
        lead = sqrt(energy(mean)) * _LEAD
        for n in range(len(mean)):
            store(rtf[n], b * LANES, mean[n] + track.heading[b, n] * lead)
        store(trust, b * LANES, 1 / (track.variance[b] + _CERTAIN))
