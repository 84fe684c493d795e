"""Private PulseAudio and PipeWire servers, which give PortAudio real devices with no hardware."""

import ctypes.util
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from tests.harness.waiting import wait_for

# ALSA's order for 2, 4, 5, 6 and 8 channels. With any other, the server would mix PortAudio's channels.
POSITIONS = ["front-left", "front-right", "rear-left", "rear-right", "front-center", "lfe", "side-left", "side-right"]
_ALSA_DEVICES = {"array8": "array.monitor", "studio4": "studio.monitor"}
_SINKS = {"array": (8, 16000), "studio": (4, 48000), "speaker": (2, 44100)}


def _alsa_plugin(name):
    found = (Path("/usr").glob(f"{folder}/alsa-lib/*_pcm_{name}.so") for folder in ("lib*", "lib/*", "local/lib"))
    return next(chain.from_iterable(found), None)


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def what_is_missing():
    """Why the sound server cannot run here, if it cannot."""
    has_plugin = _alsa_plugin("pulse")
    if shutil.which("pulseaudio") and shutil.which("pacat") and ctypes.util.find_library("portaudio") and has_plugin:
        return None
    return "needs pulseaudio, pulseaudio-utils, libasound2-plugins and libportaudio2"


def what_pipewire_is_missing():
    """Why PipeWire cannot run here, if it cannot."""
    if all(map(shutil.which, ("pipewire", "pipewire-pulse", "wireplumber"))) and _alsa_plugin("pipewire"):
        return what_is_missing()
    return "needs pipewire, pipewire-pulse, wireplumber and the plug-in of pipewire-alsa: run .ci/system-packages"


class SoundServer:
    """Processes with `env` see the inputs `array8` (16 kHz) and `studio4` (48 kHz), and the sink `speaker`."""

    def __init__(self):
        # A route guard's last `pactl` can outlive its stream, and write its cookie while the folder is being removed.
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        folder = Path(self._folder.name)
        self._socket = folder / "socket"
        self.env = {
            "XDG_CONFIG_HOME": str(folder),
            "XDG_RUNTIME_DIR": str(folder),
            "PULSE_SERVER": f"unix:{self._socket}",
        }
        self._configure(folder)
        self._sinks = {name: (",".join(POSITIONS[:count]), rate) for name, (count, rate) in _SINKS.items()}
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()

    def start(self):
        self._socket.unlink(missing_ok=True)
        modules = [f"module-null-sink {' '.join(self._sink_arguments(name))}" for name in self._sinks]
        modules.append(f"module-native-protocol-unix socket={self._socket} auth-anonymous=1")
        options = ["-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm=yes"]
        self.process = self._spawn("pulseaudio", *options, *(f"--load={module}" for module in modules))
        wait_for(self._socket.exists)

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def pactl(self, *arguments):
        return subprocess.check_output(["pactl", *arguments], env=os.environ | self.env, text=True)

    def unplug(self, sink):
        modules = self.pactl("list", "short", "modules").splitlines()
        self.pactl("unload-module", next(line.split()[0] for line in modules if f"sink_name={sink} " in line))

    def plug(self, sink, positions=None):
        """With `positions`, a new sink at 16 kHz."""
        if positions:
            self._sinks[sink] = positions, 16000
        self.pactl("load-module", "module-null-sink", *self._sink_arguments(sink))

    def plug_source(self, name, sink):
        """A source that is no monitor, and hears what is played into that sink. Returns what unplugs it."""
        positions = self._sinks[sink][0]
        shape = [f"channels={positions.count(',') + 1}", f"channel_map={positions}", f"master_channel_map={positions}"]
        ends = f"source_name={name}", f"master={sink}.monitor"
        module = self.pactl("load-module", "module-remap-source", *ends, *shape).strip()
        wait_for(lambda: name in self.pactl("list", "short", "sources"))
        return lambda: self.pactl("unload-module", module)

    @contextmanager
    def playing(self, sink, path, positions=None):
        """Plays a file into a sink, whose monitor is then the microphone array that hears it."""
        positions = positions or self._sinks[sink][0]
        with self._spawn("paplay", f"--device={sink}", f"--channel-map={positions}", path) as player:
            try:
                yield
            finally:
                player.kill()

    @contextmanager
    def recording(self, source, channels=1):
        """A pipe of float samples at 16 kHz from a source."""
        positions = ",".join(POSITIONS[:channels]) if channels > 1 else "mono"
        options = [f"--device={source}", "--rate=16000", "--format=float32le"]
        options += [f"--channels={channels}", f"--channel-map={positions}"]
        with self._spawn("parec", *options, "--latency-msec=10", stdout=subprocess.PIPE) as recorder:
            try:
                yield recorder.stdout
            finally:
                recorder.kill()

    def _configure(self, folder):
        rules = "".join(f"pcm.{name} {{ type pulse device {source} }}\n" for name, source in _ALSA_DEVICES.items())
        _write(folder / "alsa/asoundrc", rules)

    def _spawn(self, *command, **options):
        return subprocess.Popen(command, env=os.environ | self.env, stderr=subprocess.DEVNULL, **options)

    def _sink_arguments(self, sink):
        positions, rate = self._sinks[sink]
        shape = [f"channels={positions.count(',') + 1}", f"rate={rate}", f"channel_map={positions}"]
        return [f"sink_name={sink}", *shape, "format=s16le", "norewinds=1"]


class PipeWireServer(SoundServer):
    """ALSA has only `pipewire` and `default`, which lead here through PipeWire's own plug-in, as on Fedora."""

    def start(self):
        self.process = self._spawn("pipewire")
        wait_for((self._socket.parents[1] / "pipewire-0").exists)
        self._clients = [self._spawn("wireplumber"), self._spawn("pipewire-pulse")]
        wait_for(self._socket.exists)
        for sink in self._sinks:
            self.plug(sink)
        wait_for(lambda: self.pactl("get-default-sink").strip() in self._sinks)

    def kill(self):
        for client in self._clients:
            client.kill()
            client.wait()
        super().kill()

    def _configure(self, folder):
        self._socket = folder / "pulse/native"
        self.env |= {
            "PULSE_SERVER": f"unix:{self._socket}",
            "ALSA_CONFIG_PATH": str(folder / "alsa.conf"),
            "XDG_STATE_HOME": str(folder),
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",
            "DBUS_SYSTEM_BUS_ADDRESS": "disabled:",
        }
        rules = [f'pcm_type.pipewire {{ lib "{_alsa_plugin("pipewire")}" }}']
        rules += [f"pcm.{name} {{ type pipewire }}" for name in ("pipewire", "default")]
        _write(folder / "alsa.conf", "\n".join(rules))
        # At the arrays' rate, so that nothing is resampled, and with a period that a busy machine can keep.
        clock = "default.clock.rate = 16000, default.clock.min-quantum = 512"
        _write(folder / "pipewire/pipewire.conf.d/clock.conf", f"context.properties = {{ {clock} }}")
        # With none of the machine's sound cards, cameras or Bluetooth.
        _write(folder / "wireplumber/bluetooth.lua.d/90-enable-all.lua", "")
        _write(folder / "wireplumber/main.lua.d/90-enable-all.lua", 'load_module("metadata") device_defaults.enable()')
