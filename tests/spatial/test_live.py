import numpy as np
import pytest

from streamvem import Enhancer
from streamvem.dsp.resample import resample
from streamvem.evaluation.studio import Studio, at_snr, ring
from tests.harness.directions import apart, azimuth_errors, directions
from tests.harness.scenes import RATE, STUDIO, noisy_scene, room_noise, voice

GEOMETRY = STUDIO.microphones.tolist()
PRIORS = pytest.mark.parametrize("prior", ["learned", "blind"])


@PRIORS
def test_a_walking_talker_is_followed_within_five_degrees(prior):
    studio, samples = Studio(ring(6, 0.046), t60=0.2), 6 * RATE
    speech = studio.play(voice()[:samples], np.linspace(-30, 30, 25)).image
    mixture = speech + at_snr(speech, room_noise(samples, studio), 10)
    found = directions(mixture, geometry=studio.microphones.tolist(), prior=prior)
    errors = azimuth_errors(found, np.linspace(-30, 30, samples))
    assert len(errors) > len(found) / 2
    assert np.median(errors) <= 5


@pytest.mark.parametrize(("rate", "settings"), [(8000, {}), (44100, {"window_ms": 64, "hop_ms": 16})])
def test_delays_need_no_geometry_at_any_rate(rate, settings):
    found = [d for d in directions(resample(noisy_scene(10)[0], RATE, rate), rate, reference=1, **settings) if d]
    seconds = np.linalg.norm([0.6, 1.04, 0.1] - STUDIO.microphones, axis=1) / 343
    np.testing.assert_allclose(
        np.median([d.delays_s for d in found], axis=0), seconds - seconds[1], atol=0.4 / min(rate, RATE)
    )
    assert {d.azimuth_deg for d in found} == {None}


@PRIORS
def test_the_direction_goes_when_the_talker_stops(prior):
    speech = STUDIO.play(np.pad(voice()[: 3 * RATE], (0, 17 * RATE)), 60).image
    found = directions(speech + at_snr(speech, room_noise(len(speech)), 5), geometry=GEOMETRY, prior=prior)
    assert any(found[:30])
    assert not any(found[40:])


@PRIORS
@pytest.mark.parametrize(("mains_hz", "level", "starts_s"), [(50, 0.02, 0), (50, 0.002, 2), (60, 0.005, 2)])
def test_hum_common_to_all_channels_is_nobody(prior, mains_hz, level, starts_s):
    time = np.arange(6 * RATE) / RATE
    hum = level * sum(np.sin(2 * np.pi * mains_hz * k * time) / k for k in range(1, 12)) * (time >= starts_s)
    audio = hum[:, None] + 1e-4 * np.random.default_rng(0).standard_normal((len(time), 4))
    assert not any(directions(audio, geometry=GEOMETRY, prior=prior)[5:])


def test_a_talker_equally_far_from_both_microphones_is_not_hum():
    audio = voice()[: 3 * RATE, None] + 3e-3 * np.random.default_rng(0).standard_normal((3 * RATE, 2))
    errors = azimuth_errors(directions(audio, geometry=[[0, 0], [0.1, 0]]), np.full(len(audio), 90))
    assert len(errors) > 12
    assert np.median(errors) < 2


def test_silence_and_one_microphone_have_no_direction():
    assert not any(directions(np.zeros((RATE, 4)), geometry=GEOMETRY))
    assert not any(directions(voice()[: 2 * RATE, None], geometry=[[0, 0]]))


def test_a_new_geometry_turns_the_azimuth_and_leaves_the_audio_alone():
    changed, untouched, turns = Enhancer(4, RATE), Enhancer(4, RATE), []
    for block in noisy_scene(10)[0].reshape(-1, 8000, 4):
        np.testing.assert_array_equal(changed.process(block), untouched.process(block))
        changed.update(geometry=GEOMETRY)
        before = changed.status().direction
        changed.update(geometry=[[-y, x] for x, y, _ in GEOMETRY])
        if before:
            turns.append(apart(changed.status().direction.azimuth_deg, before.azimuth_deg + 90))
    assert np.median(turns) < 1


def test_a_geometry_must_have_a_position_for_each_channel():
    with pytest.raises(ValueError, match="geometry has 4 positions, but the audio has 2 channels"):
        Enhancer(2, RATE, geometry=GEOMETRY)
    enhancer = Enhancer(4, RATE, geometry=GEOMETRY)
    with pytest.raises(ValueError, match="for each, say"):
        enhancer.update(geometry=GEOMETRY[:3])
    assert enhancer.settings.geometry == GEOMETRY
