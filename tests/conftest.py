"""Fixtures for every test. With --no-skips, as in CI, a skipped test fails the run."""

import gc
import os

import pytest
import soundfile
from hypothesis import settings

from tests.harness.server import Server
from tests.harness.sound_server import PipeWireServer, SoundServer, what_is_missing, what_pipewire_is_missing

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")  # a parallel worker has none
    if reporter and reporter.stats.get("skipped") and session.config.getoption("--no-skips"):
        print("\nTests were skipped, which --no-skips forbids.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="module", autouse=True)
def _collect_garbage():
    """A socket or file that is left open then fails its own module, and not some later test by chance."""
    yield
    gc.collect()


@pytest.fixture(scope="session")
def demo_scene():
    from streamvem_service.demo.scene import make_scene

    return make_scene()


@pytest.fixture(scope="session")
def demo_file(demo_scene, tmp_path_factory):
    """The demo's scene as a 16-bit WAV file."""
    path = tmp_path_factory.mktemp("scene") / "scene.wav"
    soundfile.write(path, demo_scene.noisy, demo_scene.sample_rate)
    return path


@pytest.fixture(scope="module")
def demo_server():
    """`streamvem demo`, shared by a module's tests."""
    with Server("demo") as server:
        yield server


def _in_use(kind, missing, monkeypatch):
    if missing:
        pytest.skip(missing)
    with kind() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def sound_server(monkeypatch):
    """A private PulseAudio, which this process and its children use."""
    yield from _in_use(SoundServer, what_is_missing(), monkeypatch)


@pytest.fixture
def pipewire(monkeypatch):
    """A private PipeWire, likewise."""
    yield from _in_use(PipeWireServer, what_pipewire_is_missing(), monkeypatch)


@pytest.fixture
def without_portaudio(tmp_path):
    """An environment in which importing sounddevice fails as it does where the library is missing."""
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))}
