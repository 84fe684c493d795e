import functools
import tracemalloc

import numpy as np
import pytest

from streamvem import Settings, enhance, infer, oracle
from streamvem.dsp.resample import resample
from streamvem.enhancer import chain_for
from streamvem.evaluation.metrics import si_sdr
from streamvem.evaluation.studio import Studio, at_snr, row
from tests.harness.directions import apart
from tests.harness.scenes import RATE, STUDIO, level_db, noisy_scene, power_db, room_noise, rumble, voice

PRESETS = ["guided", "paper", "diffuse", "baseline"]
GEOMETRY = STUDIO.microphones.tolist()


def batch(audio, rate=RATE, **settings):
    return enhance(audio, rate, mode="batch", **settings)


@functools.cache
def parts():
    speech = STUDIO.play(voice()[: 3 * RATE], 60).image
    return speech, at_snr(speech, room_noise(3 * RATE), 5)


@pytest.mark.parametrize("prior", ["learned", "blind"])
def test_batch_beats_live(prior):
    mixture, wanted = noisy_scene()
    out = batch(mixture, prior=prior)
    assert si_sdr(wanted, out) > si_sdr(wanted, enhance(mixture, RATE, prior=prior)) + 0.3
    assert abs(level_db(out, wanted)) < 3


@pytest.mark.parametrize(("preset", "gain_db"), [("paper", 6), ("baseline", 6), ("diffuse", 1)])
def test_the_blind_systems_lie_between_the_microphone_and_the_oracle(preset, gain_db):
    speech, noise = parts()
    wanted, out = speech[:, 0], batch(speech + noise, preset=preset, geometry=GEOMETRY)
    best = si_sdr(wanted, oracle(speech, noise, RATE).audio)
    assert si_sdr(wanted, wanted + noise[:, 0]) + gain_db < si_sdr(wanted, out) < best
    assert abs(level_db(out, wanted)) < 1.5


def test_the_oracle_is_the_wiener_filter_of_the_true_parameters():
    rng = np.random.default_rng(0)
    gains, source = np.array([1, 0.5, -2]), rng.standard_normal(2 * RATE)
    result = oracle(np.outer(source, gains), rng.standard_normal((2 * RATE, 3)), RATE)
    np.testing.assert_allclose(result.channel, np.broadcast_to(gains, result.channel.shape), atol=1e-3)
    # White noise of power 1 leaves the beam with noise of 1 / |a|^2, and the post-filter lowers the error further.
    assert 0.4 < np.var(result.audio - source) * (gains @ gains) < 0.95


def test_a_still_talkers_channel_holds_still():
    posterior = infer(sum(parts()), RATE)
    channel = posterior.channel[:, (posterior.hz > 200) & (posterior.hz < 4000)]
    assert channel.var(axis=0).sum() < 0.02 * np.square(abs(channel.mean(axis=0))).sum()


def test_the_posteriors_describe_the_recording():
    speech, noise = parts()
    posterior = infer(speech + noise, RATE, geometry=GEOMETRY)
    frames, bins = len(posterior.seconds), len(posterior.hz)
    assert (bins, posterior.seconds[1] - posterior.seconds[0]) == (1024, pytest.approx(0.032))
    np.testing.assert_array_equal(posterior.audio, batch(speech + noise))
    np.testing.assert_allclose(
        posterior.mvdr * posterior.gain, posterior.speech * posterior.channel[:, :, 0], rtol=1e-3, atol=1e-6
    )
    assert posterior.noise_covariance[:, 0, 0].real.mean() == pytest.approx(noise[:, 0].var(), rel=0.5)
    assert posterior.speech_variance.mean() == pytest.approx(speech[:, 0].var(), rel=0.5)
    assert posterior.speech_uncertainty.shape == (frames, bins)
    assert 0 < posterior.speech_uncertainty.mean() < noise[:, 0].var()
    for covariance in (posterior.channel_covariance(slice(5, 7)), posterior.drift_covariance):
        assert covariance.shape[-3:] == (bins, 4, 4)
        assert np.linalg.eigvalsh(covariance).min() > 0
    towards = [np.cos(np.pi / 3), np.sin(np.pi / 3), 0]
    delays = (STUDIO.microphones[0] - STUDIO.microphones) @ towards / 343
    np.testing.assert_allclose(np.nanmedian(posterior.delays(), axis=0), delays, atol=2e-5)


def test_it_follows_a_walking_talker_and_finds_none_in_noise():
    studio, samples = Studio(row(4, 0.06), t60=0.2), 5 * RATE
    speech = studio.play(np.resize(voice(), samples), np.linspace(50, 100, 21)).image
    noise = at_snr(speech, studio.surround(rumble(4 * samples), samples), 10)
    posterior = infer(speech + noise, RATE, geometry=studio.microphones.tolist())
    errors = apart(posterior.azimuth(), 50 + 10 * posterior.seconds)
    assert np.nanmedian(errors) < 5
    assert np.isfinite(errors).mean() > 0.6
    assert np.isnan(infer(noise, RATE).delays()).mean() > 0.9


def test_segments_leave_no_seam_whatever_the_blocks():
    mixture, wanted = (np.concatenate(6 * [part]) for part in noisy_scene())
    mixture = mixture[:, :2]
    segments = chain_for(2, RATE, Settings(mode="batch", window_ms=64, hop_ms=32))
    pieces = [segments.process(block) for block in np.array_split(mixture, 7)]
    assert sum(map(len, pieces)) == 14 * RATE
    out = np.concatenate([*pieces, segments.flush()])[:, 0]
    np.testing.assert_array_equal(out, batch(mixture, window_ms=64, hop_ms=32))
    # The scene repeats every 5 s, so the same sound also lies in the middle of a segment.
    seam, middle = slice(13 * RATE, 17 * RATE), slice(8 * RATE, 12 * RATE)
    assert si_sdr(wanted[seam], out[seam]) > si_sdr(wanted[middle], out[middle]) - 0.7
    assert si_sdr(out[middle], out[seam]) > 15


def test_memory_does_not_grow_with_the_recording():
    second = np.random.default_rng(0).standard_normal((8000, 1), np.float32)
    segments, peaks = chain_for(1, 8000, Settings(mode="batch", preset="paper", batch_iterations=1)), []
    tracemalloc.start()
    for seconds in (30, 150):
        for _ in range(seconds):
            segments.process(second)
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert peaks[1] < 1.05 * peaks[0]


def awkward(name):
    mixture = noisy_scene()[0][RATE // 2 : RATE].copy()
    if name == "not finite":
        mixture[100], mixture[900, 1] = np.nan, np.inf
        return mixture
    if name == "muted":
        mixture[2000:7000] = 0
    return {
        "empty": mixture[:0],
        "one sample": mixture[:1],
        "short": mixture[:300],
        "dead channel": mixture * [1, 0, 1, 1],
        "dead reference": mixture * [0, 1, 1, 1],
        "copies": mixture[:, [0, 0, 0, 0]],
        "offset": mixture + 0.5,
        "tone": np.sin(0.2 * np.arange(8000)[:, None] + np.arange(4)),
    }.get(name, mixture)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    "name",
    [
        "empty",
        "one sample",
        "short",
        "not finite",
        "muted",
        "dead channel",
        "dead reference",
        "copies",
        "offset",
        "tone",
    ],
)
def test_awkward_audio_gives_finite_output_that_is_no_louder(name, preset):
    audio = awkward(name)
    out = batch(audio, preset=preset, geometry=GEOMETRY, window_ms=32, hop_ms=16)
    assert (out.shape, out.dtype) == ((len(audio),), np.float32)
    assert abs(out).max(initial=0) <= 2 * abs(audio[np.isfinite(audio)]).max(initial=0)


@pytest.mark.parametrize("preset", PRESETS)
def test_silence_stays_silent_and_level_does_not_matter(preset):
    run = functools.partial(batch, preset=preset, geometry=GEOMETRY, batch_iterations=5)
    mixture = noisy_scene()[0][:RATE]
    assert not run(np.zeros_like(mixture)).any()
    for gain in (1e-4, 1e4):
        assert si_sdr(run(mixture), run(mixture * gain)) > 40


@pytest.mark.parametrize("preset", ["guided", "paper"])
def test_a_glitch_spoils_only_its_own_moment(preset):
    speech, noise = parts()
    mixture, before = speech + noise, slice(2 * RATE)
    mixture[-RATE // 2, 1] = 1e4
    wanted, out = speech[before, 0], batch(mixture, preset=preset)[before]
    assert si_sdr(wanted, out) > si_sdr(wanted, mixture[before, 0]) + 1


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (11025, 32), (44100, 3), (192000, 2)])
def test_any_format_is_enhanced(rate, channels):
    mixture, wanted = (resample(part[: 3 * RATE // 2], RATE, rate) for part in noisy_scene())
    out = batch(mixture[:, np.arange(channels) % 4], rate)
    assert si_sdr(wanted, out) > si_sdr(wanted, mixture[:, 0]) + 1


def test_the_output_settings_apply():
    speech, noise = parts()
    np.testing.assert_array_equal(batch(noise, output="bypass", reference=2), noise[:, 2])
    assert power_db(batch(noise, max_attenuation_db=12)) - power_db(noise[:, 0]) == pytest.approx(-12, abs=1)
    assert power_db(batch(noise, output="asr")) > power_db(batch(noise))
    other = batch(speech + noise, reference=2)
    assert si_sdr(speech[:, 2], other) > si_sdr(speech[:, 0], other) + 1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: batch(x, preset="diffuse"), "set `geometry`"),
        (lambda x: batch(x, reference=4), "choose from 0 to 3"),
        (lambda x: batch(x, geometry=GEOMETRY[:2]), "one .x, y. or .x, y, z. for each"),
        (lambda x: batch(x.T), "transpose"),
        (lambda x: batch(x, hop_ms=50), "window_ms=128"),
        (lambda x: batch(x, batch_iterations=10**6), "batch_iterations"),
        (lambda x: infer(x[:0], RATE), "empty"),
        (lambda x: infer(x, RATE).azimuth(), "set `geometry`"),
        (lambda x: oracle(x, x[1:], RATE), "one shape"),
    ],
)
def test_bad_input_names_its_fix(call, words):
    with pytest.raises(ValueError, match=words):
        call(noisy_scene()[0][:2000])
