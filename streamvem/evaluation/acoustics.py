"""Simulated sound at an array. Positions are (count, 3) in metres; signals have time on the last axis."""

from typing import Any

import numpy as np
import pyroomacoustics
import scipy.fft
import scipy.signal
from numpy.typing import NDArray

from streamvem.evaluation.metrics import RATE
from streamvem.spatial.geometry import diffuse_coherence

EARLY = RATE // 20  # sound within 50 ms of the direct path helps a listener, so it counts as wanted
_STEPS = 256
_NO_DC = scipy.signal.butter(2, 20, "highpass", fs=RATE, output="sos")


def image_responses(
    size: NDArray[Any], t60: float, microphones: NDArray[Any], sources: NDArray[Any], order: int, taps: int
) -> NDArray[np.float32]:
    """Image-method impulse responses of a box room, (sources, microphones, taps)."""
    surface = 2 * (size[0] * size[1] + size[0] * size[2] + size[1] * size[2])
    absorption = min(0.161 * size.prod() / (surface * t60), 0.95)  # Sabine
    room = pyroomacoustics.ShoeBox(size, fs=RATE, materials=pyroomacoustics.Material(absorption), max_order=order)
    room.add_microphone_array(microphones.T)
    for source in sources:
        room.add_source(source)
    # The library filters out the images' DC build-up one response at a time, which takes most of its time.
    was_filtering = pyroomacoustics.constants.get("rir_hpf_enable")
    pyroomacoustics.constants.set("rir_hpf_enable", False)
    try:
        room.compute_rir()
    finally:
        pyroomacoustics.constants.set("rir_hpf_enable", was_filtering)
    responses = np.zeros((len(sources), len(microphones), taps), np.float32)
    for m, heard in enumerate(room.rir):
        for s, response in enumerate(heard):
            responses[s, m, : len(response)] = response[:taps]
    return np.asarray(scipy.signal.sosfiltfilt(_NO_DC, responses, padlen=0), np.float32)


def diffuse_mixing(microphones: NDArray[Any]) -> NDArray[np.float32]:
    """(steps, N, N): the square root of an isotropic field's coherence, in equal steps of frequency."""
    hz = (np.arange(_STEPS) + 0.5) * RATE / (2 * _STEPS)
    values, vectors = np.linalg.eigh(diffuse_coherence(microphones, hz, 0))
    return np.asarray(np.einsum("fik,fk,fjk->fij", vectors, np.sqrt(np.maximum(values, 0)), vectors), np.float32)


def diffuse(spectra: NDArray[np.complex64], mixing: NDArray[np.float32]) -> NDArray[np.complex64]:
    """Mix the spectra (N, bins) of independent signals into a diffuse field. `bins` - 1 is a multiple of 256."""
    steps = np.ascontiguousarray(spectra[:, 1:]).view(np.float32).reshape(len(spectra), _STEPS, -1)
    mixed = np.zeros_like(spectra)
    mixed[:, 1:] = (mixing @ steps.swapaxes(0, 1)).swapaxes(0, 1).reshape(len(spectra), -1).view(np.complex64)
    return mixed


def early_part(responses: NDArray[np.float32]) -> NDArray[np.float32]:
    """Responses (..., taps) without their late reverberation."""
    peaks = abs(responses).argmax(axis=-1, keepdims=True)
    return np.where(np.arange(responses.shape[-1]) < peaks + EARLY, responses, np.float32(0))


def moving(source: NDArray[np.float32], responses: NDArray[np.float32]) -> NDArray[np.float32]:
    """(N, samples): a source (samples,) that glides at an even pace through responses (stops, N, taps)."""
    step = -(-len(source) // (len(responses) - 1))
    padded = np.pad(source, (step, (len(responses) + 1) * step - step - len(source)))
    pieces = np.lib.stride_tricks.sliding_window_view(padded, 2 * step)[::step]
    fade = scipy.signal.get_window("bartlett", 2 * step).astype(np.float32)
    heard = scipy.signal.fftconvolve((pieces * fade)[:, None], responses, axes=2)
    out = np.zeros((responses.shape[1], len(padded) + heard.shape[2]), np.float32)
    for index, piece in enumerate(heard):
        out[:, index * step : index * step + piece.shape[1]] += piece
    return out[:, step : step + len(source)]
