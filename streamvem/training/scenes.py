"""Random noisy scenes at an array, with the speech that should come out.

Scenes are mixed as spectra of their whole length, so reverberation wraps round and each starts in mid-sound.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.fft
from numpy.random import Generator
from scipy.ndimage import maximum_filter1d

from streamvem.evaluation.acoustics import diffuse, early_part, moving
from streamvem.jit.lanes import Complexes, Floats
from streamvem.training.corpus import Corpus, stretch
from streamvem.training.echoes import random_echo
from streamvem.training.rooms import Room, log_uniform, random_room
from streamvem.training.signals import HZ, SAMPLES, at_speed, band, colour, gate, level_of, spans, spectrum_of

_SCENES_PER_ROOM = 4
_ECHO_SHARE = 0.24


@dataclass(frozen=True)
class Scene:
    mixture: Floats  # (samples, channels)
    wanted: Floats  # (samples,) the direct sound and early echoes at microphone 0
    kind: str  # "still", "turns", "walking" or "empty"
    snr_db: float
    playback: list[int]  # the mixture's channels that are no microphones


def _voice(rng: Generator, corpus: Corpus) -> Floats:
    kinds = [
        (corpus.speech, 1.25),
        (corpus.voices, 1.35),
        (corpus.voices, 2.1),
        (corpus.cries, 1.1),
        (corpus.whispers, 1.2),
    ]
    recordings, fastest = kinds[rng.choice(len(kinds), p=[0.86, 0.06, 0.025, 0.035, 0.02])]
    voice = at_speed(rng, recordings.pick(rng), 0.85, fastest)
    if rng.random() < 0.35:
        voice = voice * gate((spans(rng, 0.3, 2.5) + rng.integers(3)) % 3 > 0)
    if rng.random() < 0.12:  # the noise has the room to itself for seconds
        voice = voice * gate(np.arange(64) > rng.integers(16, 44))
    coloured: Floats = scipy.fft.irfft(
        spectrum_of(voice) * colour(rng, rng.uniform(0, 4), rng.normal(0, 1.3)) * band(rng)
    )
    return coloured


def _speech(
    rng: Generator, corpus: Corpus, room: Room, turns: bool, dry: bool, when: Floats | float
) -> tuple[Complexes, float]:
    """(microphones + 1, bins): the speech at each microphone, then the wanted part of it. It sounds only `when`.

    Also how loud the quietest talker is, against a usual one.
    """
    responses = np.concatenate([room.talkers, early_part(room.talkers[:, :1])], axis=1)
    if room.walking:
        return spectrum_of(moving(_voice(rng, corpus) * when, responses[:: rng.choice([-1, 1])])), 1
    talkers = rng.permutation(responses)[: rng.choice([2, 2, 3]) if turns else 1]
    whose, overlap = spans(rng, 0.8, 4) % len(talkers), rng.choice([0, 0, 0, 20])
    if dry:  # a talker close to the microphones, or a studio recording
        after_direct = np.arange(talkers.shape[2]) - abs(talkers).argmax(axis=2, keepdims=True)
        talkers = talkers * np.where(after_direct > 24, np.float32(rng.choice([0, 0, 0.2])), np.float32(1))
    heard = np.zeros((responses.shape[1], len(HZ)), np.complex64)
    sizes = rng.lognormal(0, 0.35, len(talkers))
    quietest = log_uniform(rng, 0.03, 0.4) if turns and rng.random() < 0.4 else 1
    sizes[rng.integers(len(talkers))] *= quietest
    for index, (response, size) in enumerate(zip(talkers, sizes.tolist(), strict=True)):
        voice = _voice(rng, corpus) * gate((whose == index) | (np.roll(whose, overlap) == index)) * when
        heard += spectrum_of(voice) * spectrum_of(response * (size / np.linalg.norm(response[0])))
    return heard, quietest


def _noise_sources(rng: Generator, corpus: Corpus, count: int, everywhere: bool) -> Complexes:
    """(count, bins): independent stretches of one noise."""
    chances = [0.42, 0.03, 0.04, 0.03, 0.26, 0.22] if everywhere else [0.42, 0.16, 0.2, 0.02, 0.08, 0.12]
    kind = [corpus.recorded, corpus.clatter, corpus.music, corpus.hum, corpus.babble, None][rng.choice(6, p=chances)]
    if kind is None:
        white = rng.standard_normal((count, 2 * len(HZ)), np.float32).view(np.complex64)
        speech_like = HZ**2 / (HZ**2 + 120**2) / np.sqrt(1 + (HZ / 500) ** 2)
        return white * (colour(rng, 3, 0) * speech_like if rng.random() < 0.5 else colour(rng, 5, rng.uniform(-7, 1)))
    clip = kind.pick(rng)
    if count == 1:
        signals = at_speed(rng, clip, 0.75, 1.4)[None]
    else:
        signals = np.stack([stretch(rng, clip, SAMPLES) for _ in range(count)])
    if rng.random() < 0.12:
        signals = signals * gate(spans(rng, 1, 6) % 2 == rng.integers(2))
    return spectrum_of(signals) * (colour(rng, rng.uniform(0, 5), rng.normal(0, 1.5)) * band(rng))


def _noise(rng: Generator, corpus: Corpus, room: Room, alone: bool) -> Complexes:
    """(microphones, bins), at unit level."""
    # With nobody speaking, a noise from one place is what most resembles a talker.
    count, layout = room.others.shape[1], rng.random() ** (0.2 if alone else 1)
    parts = []
    if rng.random() < 0.05:  # each microphone has its own turbulence
        gusts = corpus.wind.pick(rng)
        each = spectrum_of(np.stack([stretch(rng, gusts, SAMPLES) for _ in range(count)]))
        return each / np.float32(level_of(each[0]))
    if layout < 0.68:
        parts += [diffuse(_noise_sources(rng, corpus, count, True), room.mixing) for _ in range(1 + (layout < 0.12))]
    if layout > 0.4:
        places = rng.permutation(room.others)[: rng.choice([1, 1, 1, 2])]
        parts += [_noise_sources(rng, corpus, 1, False) * spectrum_of(response) for response in places]
    noise = np.sum([part * (rng.lognormal(0, 0.4) / level_of(part[0])) for part in parts], axis=0)
    hiss = rng.standard_normal((count, 2 * len(HZ)), np.float32).view(np.complex64)
    return np.asarray(
        noise / level_of(noise[0]) + hiss * (10 ** (-rng.uniform(18, rng.choice([45, 70])) / 20) / level_of(hiss[0]))
    )


def _miswire(rng: Generator, heard: Complexes) -> None:
    """Spoil some or all of the microphones after the first, in (microphones, bins), as real hardware does."""
    fault, share = rng.integers(7), rng.choice([0.3, 1])
    for row in heard[1:]:
        if rng.random() < share:
            hiss = rng.standard_normal(2 * len(row), np.float32).view(np.complex64)
            if fault == 0:  # dead
                row *= rng.choice([0, 0, 1e-4])
            elif fault in (1, 2):  # a copy
                row[:] = heard[0] * (1 if fault == 1 else rng.uniform(-1, 1))
            elif fault == 3:  # only hiss
                row[:] = hiss * (level_of(heard[0]) / level_of(hiss) * log_uniform(rng, 0.003, 3))
            elif fault > 4:  # a recorder that started at another time
                row *= np.exp(np.complex64(2j * np.pi * rng.choice([-1, 1]) * log_uniform(rng, 0.04, 2)) * HZ)
            else:
                row *= rng.choice([-1, 1]) * log_uniform(rng, 0.1, 5)


def _switch_off(rng: Generator, signals: Floats) -> None:
    """A noise gate, a mute button or a separated talker's pauses: everything falls far down, or to digital silence."""
    closed = np.float32(rng.choice([0, log_uniform(rng, 1e-6, 1e-2), log_uniform(rng, 1e-6, 1e-2)]))
    if rng.random() < 0.6:
        open_at = spans(rng, 0.3, 3.5) % 2 == rng.integers(2)
    else:
        power = np.square(signals[-1]).reshape(-1, 256).mean(axis=1)
        open_at = maximum_filter1d(power > 0.03 * power.mean(), rng.integers(3, 20))
    signals *= closed + (1 - closed) * (gate(open_at) if rng.random() < 0.5 else np.repeat(open_at, 256))


def random_scene(rng: Generator, corpus: Corpus, room: Room) -> Scene:
    kind = "walking" if room.walking else str(rng.choice(["still", "turns", "empty"], p=[0.51, 0.36, 0.13]))
    mono = len(room.mixing[0]) == 1
    echoing = rng.random() < (_ECHO_SHARE + 0.2 * mono) / (1 + room.walking)
    dry = rng.random() < (0.5 if mono else 0.03)
    quiet = rng.random() < (0.7 if echoing else 0.22)
    snr_db = rng.uniform(14, rng.choice([35, 45, 90])) if quiet else rng.uniform(-6 + 8 * echoing, 14)
    if dry and not echoing:  # with nothing to remove, breaths and the recording's own tone stay
        snr_db = rng.uniform(55, 90) if rng.random() < 0.7 else rng.uniform(-6, 18)
    when = gate(spans(rng, 0.8, 4) % 2 == rng.integers(2)) if echoing and rng.random() < 0.7 else 1.0
    heard, quietest = _speech(rng, corpus, room, kind == "turns", dry, when)
    heard *= (kind != "empty") / level_of(heard[0])
    heard[:-1] += _noise(rng, corpus, room, kind == "empty") * np.float32(quietest * 10 ** (-snr_db / 20))
    playback = np.zeros((SAMPLES, 0), np.float32)
    if echoing:
        echo, playback = random_echo(rng, corpus, room, scipy.fft.irfft(heard[-1]))
        heard[:-1] += echo
    heard[1:-1] *= rng.lognormal(0, rng.uniform(0, 0.25), (len(heard) - 2, 1)).astype(np.float32)
    if rng.random() < 0.06:
        _miswire(rng, heard[:-1])
    if rng.random() < 0.05:
        heard *= rng.choice([4000, 4000, 5500, 7000]) > HZ
    elif rng.random() < 0.06:  # a telephone
        heard /= np.sqrt(1 + (rng.uniform(200, 400) / (HZ + 10)) ** 12 + (HZ / rng.uniform(3000, 3700)) ** 30)
    signals = scipy.fft.irfft(heard * np.float32(0.01 * SAMPLES))
    if rng.random() < (0.03 if echoing else 0.08):
        _switch_off(rng, signals)
    mixture, microphones = np.concatenate([signals[:-1].T, playback], axis=1, dtype=np.float32), len(signals) - 1
    return Scene(mixture, signals[-1].astype(np.float32), kind, snr_db, [*range(microphones, mixture.shape[1])])


def random_scenes(rng: Generator, corpus: Corpus) -> Iterator[Scene]:
    while True:
        room = random_room(rng, walking=rng.random() < 0.08)
        for _ in range(_SCENES_PER_ROOM * (1 + room.walking)):
            yield random_scene(rng, corpus, room)
