"""What training minimises. Spectra are (frames, scenes, 2, BINS), with the speech near unit power in each bin."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool1d, normalize, pad

from streamvem.enhancement.engine import PRESENCE_ODDS
from streamvem.priors.features import BANDS, EDGES, FEATURES
from streamvem.priors.learned import LARGEST_GAIN, MASKS, TAP_SCALE
from streamvem.training.examples import BINS, FRAMING, Example

_HZ = (np.arange(BINS) + 1) * FRAMING.bin_hz
_BAND_OF_BIN = torch.from_numpy(np.repeat(np.eye(BANDS, dtype=np.float32), np.diff(EDGES), axis=1))
_WINDOW = torch.from_numpy(FRAMING.window * np.float32(FRAMING.hop**0.5))
_SYLLABLE = 32  # frames
WEIGHTS = {
    "spectrum": 6.0,
    "snr": 0.03,
    "loudness": 1.6,
    "envelope": 2.8,
    "listener": 1.2,
    "filter": 0.9,
    "lost": 0.55,
    "left": 0.08,
    "activity": 0.3,
}


def _bands(position: np.ndarray, count: int) -> Tensor:
    return torch.from_numpy(np.floor(position)[:, None] == np.arange(count)).float()


_HALF_BARKS = _bands(np.where(_HZ > 90, 2 * (26.81 * _HZ / (1960 + _HZ) - 0.53) - 1, -1), 41)
_INAUDIBLE = 9e-8 * (1 + 20 * torch.exp(-12 * torch.linspace(0, 1, 41)))  # the ear is deafer to bass
_THIRD_OCTAVES = _bands(3 * np.log2(_HZ / 134), 15)


def _spectrum_error(got: Tensor, wanted: Tensor, got_power: Tensor, wanted_power: Tensor) -> Tensor:
    """Squared error of spectra compressed to the power 0.3: 70% on the magnitudes, 30% with their phases."""
    got_power, wanted_power = got_power + 1e-6, wanted_power + 1e-6
    got_size, wanted_size = (got_power.log() * 0.15).exp(), (wanted_power.log() * 0.15).exp()
    agreement = ((got * wanted).sum(2) + 1e-6) * (got_power * wanted_power).rsqrt()
    return ((got_size - wanted_size).square() + 0.6 * got_size * wanted_size * (1 - agreement)).mean()


def _loudness_error(got_power: Tensor, wanted_power: Tensor) -> Tensor:
    """Audible differences in loudness, on the lines of ITU-T P.862 and in roughly its units.

    Each frame's level is matched first. Added sound counts more than missing sound, and so do the worst moments.
    """
    got, wanted = (power @ _HALF_BARKS.to(power) / BINS for power in (got_power, wanted_power))
    match = (wanted.sum(2) + 1.3e-4) / (got.sum(2) + 1.3e-4)
    got = got * (0.8 * match + 0.2 * torch.cat([match[:1], match[:-1]])).clamp(3e-4, 5)[..., None]
    got_loudness, wanted_loudness = ((each + _INAUDIBLE.to(each)) ** 0.23 for each in (got, wanted))
    audible = ((got_loudness - wanted_loudness).abs() - 0.06 * torch.minimum(got_loudness, wanted_loudness)).relu()
    excess = (got + 1.1e-5) / (wanted + 1.1e-5)
    added = audible * (1.3 * excess).clamp(0, 12) * (excess - 2).clamp(0, 1)
    by_frame = torch.stack(
        [4.5 * (9.5 * (audible.square().mean(2) + 1e-8).sqrt()).tanh(), 1.4 * (9 * added.mean(2)).tanh()]
    )
    by_syllable = ((torch.unflatten(by_frame, 1, (-1, _SYLLABLE // 2)) + 1e-3) ** 6).mean(2).pow(1 / 6)
    return by_syllable.square().mean(1).sqrt().sum(0).mean()


def _envelope_error(got_power: Tensor, wanted_power: Tensor) -> Tensor:
    """One less the correlation of third-octave envelopes, after extended STOI, over the frames with speech."""
    speaking = torch.unflatten((wanted_power.mean(2, keepdim=True) > 1e-3).float(), 0, (-1, _SYLLABLE))
    count = speaking.sum(1, keepdim=True)

    def pattern(power: Tensor) -> Tensor:
        envelope = torch.unflatten((power @ _THIRD_OCTAVES.to(power) + 1e-6).sqrt(), 0, (-1, _SYLLABLE)) * speaking
        rows = normalize((envelope - envelope.sum(1, keepdim=True) / count.clamp(1)) * speaking, dim=1, eps=1e-2)
        return normalize(rows - rows.mean(3, keepdim=True), dim=3, eps=1e-2)

    judged = speaking * (count >= _SYLLABLE // 2)
    correlation = (pattern(got_power) * pattern(wanted_power)).sum(3, keepdim=True)
    return ((1 - correlation) * judged).sum() / judged.sum().clamp(1)


def _as_heard(error: Tensor) -> Tensor:
    """What is left of an error after overlap-add and a new STFT. The rest cancels between frames."""
    window, hop = _WINDOW.to(error), FRAMING.hop
    frames = torch.fft.irfft(pad(torch.complex(*error.unbind(2)), (1, 0))) * window
    hops = pad(frames[..., :hop], (0, 0, 0, 0, 0, 1)) + pad(frames[..., hop:], (0, 0, 0, 0, 1, 0))
    spectra = torch.fft.rfft(torch.cat([hops[1:-2], hops[2:-1]], 2) * window)[..., 1:]
    return torch.cat([error[:1], torch.stack([spectra.real, spectra.imag], 2), error[-1:]])


def _times(spectrum: Tensor, real: Tensor, imaginary: Tensor) -> Tensor:
    return spectrum * real + torch.stack([-spectrum[:, :, 1], spectrum[:, :, 0]], 2) * imaginary


def filtered(outputs: Tensor, batch: Example) -> Tensor:
    """The engine's output for the filter's outputs (frames, scenes, BANDS, OUTPUTS)."""
    bands = outputs.permute(3, 0, 1, 2).contiguous()[1:, :, :, None].unbind()
    masks = [band.sigmoid() if 1 + index < MASKS else band * TAP_SCALE for index, band in enumerate(bands)]
    beam_gain, reference_gain, *taps = (mask @ _BAND_OF_BIN.to(mask) for mask in masks)
    correction = batch.posterior * taps[0] + _times(batch.previous, *taps[1:3]) + _times(batch.following, *taps[3:])
    return (batch.beam + correction) * (LARGEST_GAIN * beam_gain) + batch.reference * reference_gain


def speech_odds(outputs: Tensor, activity: Tensor) -> Tensor:
    """As the engine has them: a presence in a quarter of the bins below 4 kHz counts as full."""
    share = outputs[..., 0].detach().sigmoid() @ _BAND_OF_BIN[:, : BINS // 2].sum(1).to(outputs) * (8 / BINS)
    return activity + PRESENCE_ODDS * (share.clamp(0, 1) - 0.5)


def losses(listener: Tensor, filter_: Tensor, activity: Tensor, batch: Example) -> dict[str, Tensor]:
    """Each term of the loss, from the network's outputs."""
    got = batch.wanted + _as_heard(filtered(filter_, batch) - batch.wanted)
    got_power, wanted_power = got.square().sum(2), batch.wanted.square().sum(2)
    error, level = (got - batch.wanted).square().sum(2).mean((0, 2)), wanted_power.mean((0, 2)) + 0.1
    got_frames, wanted_frames = got_power.mean(2), wanted_power.mean(2)
    nepers_lost = ((wanted_frames + 1e-7) / (got_frames + 1e-7)).log()
    silent = max_pool1d(wanted_frames.T[:, None], 7, 1, 3)[:, 0].T < 1e-5
    playing = (batch.emitted[:, :, 1, FEATURES - 1] != 0).any(0)  # a faint echo is worse than as much noise
    return {
        "spectrum": _spectrum_error(got, batch.wanted, got_power, wanted_power),
        "snr": 10 * (error / level + 0.001).log10().mean(),
        "loudness": _loudness_error(got_power, wanted_power),
        "envelope": _envelope_error(got_power, wanted_power),
        "listener": binary_cross_entropy_with_logits(listener[..., 0], batch.newest_presence),
        "filter": binary_cross_entropy_with_logits(filter_[..., 0], batch.emitted_presence),
        "lost": ((nepers_lost - 0.9).relu().log1p() * batch.audible).mean(),
        "left": ((1 + (got_frames * silent).mean(0) / 3e-6).log10() * (1 + 4 * playing)).mean(),
        "activity": binary_cross_entropy_with_logits(speech_odds(filter_, activity), batch.speaking),
    }
