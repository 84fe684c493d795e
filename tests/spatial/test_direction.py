import numpy as np
import pytest

from streamvem.evaluation.studio import ring, row
from streamvem.spatial.direction import azimuth, delays
from tests.harness.directions import apart
from tests.harness.scenes import complex_noise

HZ = np.arange(1, 257) * 31.25
SOLID = [[0, 0, 0], [0.1, 0, 0], [0, 0.1, 0], [0, 0, 0.1]]
UPRIGHT = [[0, 0, 0], [0.1, 0, 0], [0.1, 0, 0.1], [0, 0, 0.1]]


def heard_from(geometry, degrees, elevation=0, hz=HZ):
    """The free-field channel of a point 100 m away."""
    around, up = np.radians([degrees, elevation])
    talker = 100 * np.array([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)])
    return np.exp(-2j * np.pi * hz[:, None] * np.linalg.norm(talker - geometry, axis=1) / 343)


@pytest.mark.parametrize("hz", [HZ, np.fft.rfftfreq(2048, 1 / 16000), HZ[10:100]])
def test_delays_are_finer_than_a_sample(hz):
    wanted = np.random.default_rng(0).uniform(-2e-3, 2e-3, (2, 3, 5))
    channel = np.exp(-2j * np.pi * hz[:, None] * wanted[..., None, :]) * np.arange(1, 6)
    np.testing.assert_allclose(delays(channel, hz, reference=2), wanted - wanted[..., 2:3], atol=2e-6)


@pytest.mark.parametrize("geometry", [ring(3, 0.02), ring(4, 0.032), ring(8, 0.3) + 5, SOLID])
@pytest.mark.parametrize("elevation", [0, 25, 60, -40])
def test_azimuth_all_around_and_off_the_plane(geometry, elevation):
    wanted = np.arange(0.3, 360, 37)
    channel = np.array([heard_from(geometry - np.mean(geometry, axis=0), degrees, elevation) for degrees in wanted])
    assert apart(azimuth(channel, HZ, geometry), wanted).max() < 0.5


@pytest.mark.parametrize(
    ("geometry", "true", "reported"),
    [
        (row(4, 0.05), 50, 50),
        (row(4, 0.05)[::-1], 230, 130),
        (row(2, 0.1)[:, [1, 0, 2]], 150, 30),
        (UPRIGHT, 300, 60),
    ],
)
def test_an_array_with_two_like_sides_answers_on_one(geometry, true, reported):
    assert apart(azimuth(heard_from(geometry, true), HZ, geometry), reported) < 0.5


@pytest.mark.parametrize("geometry", [[[0, 0, 0]], [[1, 2, 0]] * 3, [[0, 0, 0], [0, 0, 0.1]]])
def test_a_degenerate_geometry_has_no_azimuth(geometry):
    assert np.isnan(azimuth(heard_from(geometry, 40), HZ, geometry))


def test_overhead_and_empty_channels_have_no_azimuth():
    assert np.isnan(azimuth(np.stack([np.ones((256, 4)), np.zeros((256, 4))]), HZ, ring(4, 0.04))).all()


def test_weights_choose_the_bins():
    geometry, low = ring(4, 0.04), HZ < 3000
    channel = np.where(low[:, None], heard_from(geometry, 20), heard_from(geometry, 200))
    got = azimuth(np.stack([channel, channel]), HZ, geometry[:, :2], np.stack([low, ~low]))
    assert apart(got, [20, 200]).max() < 0.5


def test_a_dead_microphone_does_not_turn_the_answer():
    channel = heard_from(ring(6, 0.05), 111)
    channel[:, 2] = 1e-4 * complex_noise(np.random.default_rng(0), len(HZ))
    assert apart(azimuth(channel, HZ, ring(6, 0.05)), 111) < 1


def test_a_geometry_of_another_size_is_refused():
    with pytest.raises(ValueError, match="3 positions, but the channel has 4"):
        azimuth(np.ones((256, 4)), HZ, ring(3, 0.04))
