"""The web console, in real Chromium against a real service."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from tests.harness.server import Server
from tests.harness.waiting import wait_for

PATIENCE_MS = 60_000
MARKUP = "<img src=x>"
_FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]

expect.set_options(timeout=PATIENCE_MS)

# Lets a test measure what reaches the loudspeakers from each side of the switch.
_TAP_LOUDSPEAKERS = """
window.taps = [];
const connect = AudioNode.prototype.connect;
AudioNode.prototype.connect = function (target, ...rest) {
  if (target instanceof AudioDestinationNode) taps.push(connect.call(this, new AnalyserNode(this.context)));
  return connect.call(this, target, ...rest);
};
"""
_AUDIBLE_SIDES = """taps.map((tap) => {
  const samples = new Float32Array(tap.fftSize);
  tap.getFloatTimeDomainData(samples);
  return samples.some((sample) => Math.abs(sample) > 1e-4);
})"""
_BRIGHTNESS = """(canvas) => {
  const { data } = canvas.getContext("2d").getImageData(canvas.width - 100, 0, 100, canvas.height);
  const painted = data[3] > 0;
  return painted ? data.reduce((sum, value, i) => sum + (i % 4 === 1 ? value : 0), 0) / (data.length / 4) : 0;
}"""


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """A page that must throw nothing, and must ask for nothing that the service's policy forbids."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        yield page
    assert not faults


def expect_state(page, word):
    expect(page.locator("#state")).to_have_text(word)


def visit(page, server, state="Live"):
    page.goto(server.url)
    expect_state(page, state)


def settings_of(server):
    return server.http.get("/v1/params").json()


def enter(page, label, text):
    box = page.get_by_role("spinbutton", name=label)
    box.fill(text)
    box.press("Enter")
    return box


def test_it_shows_and_plays_the_live_audio(page, demo_server):
    page.add_init_script(_TAP_LOUDSPEAKERS)
    visit(page, demo_server)
    expect(page.get_by_role("meter")).to_have_count(8)
    expect(page.locator("#latency .value")).to_have_text(f"{demo_server.status()['engine']['latency_ms']:.0f}")

    page.get_by_role("button", name="Listen").press("Enter")
    wait_for(lambda: page.evaluate(_AUDIBLE_SIDES) == [True, False])
    page.get_by_role("radio", name="Enhanced").press("ArrowLeft")
    wait_for(lambda: page.evaluate(_AUDIBLE_SIDES) == [False, True])

    before, after = page.locator("#before"), page.locator("#after")
    wait_for(lambda: 0 < after.evaluate(_BRIGHTNESS) < 0.8 * before.evaluate(_BRIGHTNESS))


def test_the_player_joins_blocks_exactly_and_bounds_its_delay(page, demo_server):
    visit(page, demo_server)
    rendered = page.evaluate("""async () => {
      const { Player } = await import("/static/player.js");
      const context = new OfflineAudioContext(1, 32000, 16000);
      const player = new Player(context, "raw");
      const block = { enhanced: new Float32Array(250).fill(-1), raw: new Float32Array(250).fill(0.5) };
      for (let i = 0; i < 120; i++) {
        if (i === 10) player.gap();
        player.push(block);
      }
      return [...(await context.startRendering()).getChannelData(0)];
    }""")
    heard = np.flatnonzero(rendered)
    assert 0.4 < heard[-1] / 16000 < 0.55
    played = np.array(rendered[heard[0] - 1 : heard[-1]])
    np.testing.assert_allclose(played[80:2500], 0.5, atol=1e-4)
    np.testing.assert_allclose(played[2500:2580], np.arange(80) / 160, atol=1e-4)
    np.testing.assert_allclose(played[2580:], 0.5, atol=1e-4)


def test_the_spectrum_matches_numpy(page, demo_server):
    frame = np.random.default_rng(0).normal(size=512)
    visit(page, demo_server)
    measure = """async (frame) => {
      const { Spectrum } = await import("/static/spectrum.js");
      const power = [];
      new Spectrum(frame.length).measure(frame, power);
      return power;
    }"""
    expected = np.abs(np.fft.rfft(frame * np.hanning(513)[:-1])[:-1] / 128) ** 2
    np.testing.assert_allclose(page.evaluate(measure, frame.tolist()), expected, rtol=1e-3)


def test_settings_are_changed_refused_followed_and_restored(page, demo_server):
    defaults = settings_of(demo_server)
    visit(page, demo_server)
    expect(page.locator("#setting-lag")).to_be_visible()
    absent = {name for name in defaults if not page.locator(f"#setting-{name}").count()}
    assert {"mode", "preset", "batch_iterations"} <= absent
    assert not absent & {"output", "lag", "iterations", "window_ms", "reference", "geometry"}

    page.get_by_role("slider", name="Lag").press("ArrowRight")
    wait_for(lambda: settings_of(demo_server)["lag"] == defaults["lag"] + 1)
    lag = enter(page, "Lag", "999")
    expect(page.locator("#setting-lag-error")).to_contain_text("less than or equal to")
    expect(lag).to_have_value(str(defaults["lag"] + 1))

    demo_server.http.patch("/v1/params", json={"output": "asr"}).raise_for_status()
    expect(page.get_by_role("radio", name="asr")).to_be_checked()

    page.get_by_role("button", name="Restore defaults").click()
    expect(lag).to_have_value(str(defaults["lag"]))
    assert settings_of(demo_server) == defaults


def test_the_dial_sets_widens_and_clears_the_focus(page, demo_server):
    def expect_focus(azimuth, width):
        wanted = pytest.approx({"azimuth_deg": azimuth, "width_deg": width}, abs=2)
        wait_for(lambda: (settings_of(demo_server)["focus"] or {}) == wanted)

    def point_at(degrees, reach):
        face = page.locator("#dial .face").bounding_box()
        radius, angle = face["width"] / 2, np.radians(degrees)
        x, y = 1 + reach * np.cos(angle), 1 - reach * np.sin(angle)
        page.mouse.move(face["x"] + radius * x, face["y"] + radius * y)

    def drag(start, stop, reach):
        point_at(start, reach)
        page.mouse.down()
        point_at(stop, reach)
        page.mouse.up()

    visit(page, demo_server)
    dial = page.get_by_role("slider", name="Focus direction")
    expect(dial).to_be_enabled()
    dial.scroll_into_view_if_needed()
    drag(10, 120, 0.7)
    expect_focus(120, 60)
    drag(150, 170, 1)  # by an edge, which must be drawn there
    expect_focus(120, 100)
    page.get_by_role("button", name="Clear focus").click()
    wait_for(lambda: settings_of(demo_server)["focus"] is None)
    expect(page.locator("#sector")).to_be_hidden()

    for key in ("ArrowLeft", "ArrowLeft", "PageDown", "+", "+", "-"):
        page.keyboard.press(key)
    expect_focus(310, 70)
    page.get_by_role("slider", name="Focus width").press("ArrowRight")
    expect_focus(310, 80)
    demo_server.http.patch("/v1/params", json={"focus": [45, 30]}).raise_for_status()
    expect(dial).to_have_attribute("aria-valuetext", "Focus on 45°, 30° wide")
    dial.press("Delete")
    wait_for(lambda: settings_of(demo_server)["focus"] is None)


def test_the_dial_shows_a_presets_microphones(page, demo_server):
    geometry = settings_of(demo_server)["geometry"]
    visit(page, demo_server)
    try:
        changes = {"array": "ps3-eye", "microphones": [0, 2, 4, 6], "geometry": None, "rotation_deg": 90}
        demo_server.http.patch("/v1/params", json=changes).raise_for_status()
        expect(page.locator("#dial-array circle")).to_have_count(4)
        expect(page.locator("#dial-array circle").first).to_have_attribute("cy", "17")
        expect(page.locator("#focus-controls")).to_be_visible()
    finally:
        changes = {"array": None, "microphones": None, "geometry": geometry, "rotation_deg": 0}
        demo_server.http.patch("/v1/params", json=changes).raise_for_status()


def test_the_dial_follows_the_talker_and_the_geometry(page, demo_server):
    geometry = settings_of(demo_server)["geometry"]
    visit(page, demo_server)
    expect(page.locator("#dial-array circle")).to_have_count(8)
    expect(page.locator("#azimuth")).to_contain_text("Talker at")

    page.get_by_text("Advanced").click()
    box, apply = page.get_by_role("textbox", name="Geometry"), page.get_by_role("button", name="Apply Geometry")
    box.fill("0 0\n0.1, 0")
    apply.click()
    expect(page.locator("#setting-geometry-error")).to_contain_text("2 positions, but the audio has 8")
    expect(box).to_have_value("0 0\n0.1, 0")
    box.fill("")
    apply.click()
    expect(page.locator("#dial-hint")).to_be_visible()
    box.fill(str(geometry))
    apply.click()
    wait_for(lambda: settings_of(demo_server)["geometry"] == geometry)


def test_a_new_setting_gets_a_control(page, demo_server):
    schema = demo_server.http.get("/v1/params/schema").json()
    schema["$defs"] = {"Shape": {"enum": ["ring", "line"], "type": "string"}}
    schema["properties"] |= {
        "steer": {"type": "boolean", "description": MARKUP},
        "shape": {"anyOf": [{"$ref": "#/$defs/Shape"}, {"type": "null"}]},
        "positions": {"type": "array"},
    }
    page.route("**/v1/params/schema", lambda route: route.fulfill(json=schema))
    visit(page, demo_server)
    page.get_by_text("Advanced").click()
    expect(page.get_by_role("checkbox", name="Steer")).to_have_accessible_description(MARKUP)
    expect(page.get_by_role("combobox", name="Shape").get_by_role("option")).to_have_text(["unset", "ring", "line"])
    page.get_by_role("textbox", name="Positions").fill("[1, 2]")
    with page.expect_request(lambda request: request.method == "PATCH") as sent:
        page.keyboard.press("Enter")
    assert sent.value.post_data_json == {"positions": [1, 2]}


def test_a_file_is_heard_before_and_after_and_downloaded(page, demo_server, demo_scene, tmp_path):
    path = tmp_path / "take.wav"
    soundfile.write(path, demo_scene.noisy[: 2 * demo_scene.sample_rate], demo_scene.sample_rate)
    visit(page, demo_server)

    page.evaluate("""() => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File(["not audio"], "notes.txt"));
      document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }""")
    expect(page.locator("#file-error")).to_contain_text("The upload")

    page.locator("#file").set_input_files({"name": f"{MARKUP}.wav", "mimeType": "", "buffer": path.read_bytes()})
    expect(page.locator("#file-state")).to_have_text(f"{MARKUP}.wav is ready.")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_bytes() == demo_server.http.post("/v1/enhance", content=path.read_bytes()).content

    audio = page.locator("#file-audio")
    wait_for(lambda: audio.evaluate("(audio) => audio.readyState"))
    audio.evaluate("(audio) => { audio.currentTime = 1; }")
    page.get_by_role("radio", name="Before").check()
    wait_for(lambda: audio.evaluate("(audio) => audio.duration === 2 && audio.currentTime === 1"))
    with page.expect_download() as download:
        page.locator("#download").evaluate(
            "(link, url) => { link.href = url; link.click(); }", audio.get_attribute("src")
        )
    with download.value.path().open("rb") as before:
        np.testing.assert_allclose(soundfile.read(before)[0], soundfile.read(path)[0][:, 0], atol=1e-3)


def test_it_says_what_is_wrong_and_recovers(page, demo_server):
    sockets = []
    page.on("websocket", lambda socket: sockets.append(socket))
    visit(page, demo_server)
    expect(page.get_by_role("meter")).to_have_count(8)

    starting = demo_server.status() | {"ready": False, "reason": MARKUP}
    page.route("**/v1/status", lambda route: route.fulfill(json=starting))
    expect_state(page, "Not ready")
    expect(page.locator("#notice")).to_have_text(MARKUP)

    page.route("**/v1/status", lambda route: route.abort())
    expect_state(page, "Connection lost")
    expect(page.get_by_role("meter")).to_have_count(0)

    page.unroute("**/v1/status")
    expect_state(page, "Live")
    expect(page.get_by_role("meter")).to_have_count(8)
    assert len(sockets) > 1


def test_a_hidden_page_lets_go_of_the_microphone(page, demo_server):
    turn = """(hidden) => {
      Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }"""
    visit(page, demo_server)
    expect(page.get_by_role("meter")).to_have_count(8)
    page.evaluate(turn, True)
    wait_for(lambda: demo_server.status()["listeners"] == 0)
    page.evaluate(turn, False)
    wait_for(lambda: demo_server.status()["listeners"] == 1)


def test_signing_in_guards_32_microphones_that_fit_a_phone(page, tmp_path):
    audio = np.random.default_rng(0).normal(scale=0.05, size=(8000, 32))
    audio[:, 1], audio[:, 2] = 0, np.sign(audio[:, 2])
    soundfile.write(tmp_path / "wide.wav", audio, 8000)
    page.set_viewport_size({"width": 340, "height": 700})
    with Server("serve", "--file", tmp_path / "wide.wav", env={"STREAMVEM_TOKEN": "open-sesame"}) as server:
        visit(page, server, "Signed out")
        page.keyboard.type("wrong\n")
        expect(page.locator("#sign-in-error")).to_contain_text("not this service's token")
        page.get_by_label("Token").fill("open-sesame")
        page.keyboard.press("Enter")

        expect(page.locator("#microphones .health")).to_have_text(["ok", "silent", "clipping", *["ok"] * 29])
        assert page.evaluate("document.documentElement.scrollWidth") <= 340

        page.get_by_role("button", name="Sign out").click()
        expect_state(page, "Signed out")
        expect(page.locator("#console")).to_be_hidden()


def test_a_refused_listener_says_why_and_joins_when_there_is_room(page):
    with Server("demo", "--max-listeners", 1) as server:
        with server.socket("/v1/listen") as other:
            other.recv()
            visit(page, server, "No live audio")
            expect(page.locator("#notice")).to_contain_text("listeners")
        expect_state(page, "Live")
        expect(page.get_by_role("button", name="Listen")).to_be_enabled()


def test_a_device_is_picked_and_stopped(page, sound_server):
    with Server("serve", "--no-capture") as server:
        visit(page, server, "No source")
        page.get_by_label("Input device").select_option("studio4")
        page.get_by_role("button", name="Capture").click()
        expect(page.locator("#source")).to_contain_text("studio4 · 4 channels · 48 kHz")
        expect(page.get_by_role("meter")).to_have_count(4)

        page.get_by_role("button", name="Stop the source").click()
        expect_state(page, "No source")
        assert server.status()["capture"]["state"] == "idle"
    expect_state(page, "Connection lost")
