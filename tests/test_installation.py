"""The package as users get it: in a new environment with only its declared dependencies, away from the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

from tests.harness.audio import si_sdr
from tests.harness.server import environment

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
LITTER = shutil.ignore_patterns("__pycache__", "*.egg-info")


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, env=environment({"PYTHONPATH": ""}), check=True)


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.fixture
def source(tmp_path):
    """A copy of the project, so that building leaves nothing in the checkout."""
    copy = tmp_path / "source"
    for folder in ("streamvem", "service"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=LITTER)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


def wheel(source):
    run(*UV, "build", "--python", sys.executable, cwd=source)
    return next(source.glob("dist/*.whl"))


def git_url(source):
    if not shutil.which("git"):
        pytest.skip("needs git")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        run(*git, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_it_enhances_a_file_once_installed(package, source, tmp_path, demo_file, demo_scene):
    venv = tmp_path / "venv"
    run(*UV, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    run(*UV, "pip", "install", "--python", venv, "-c", ROOT / "constraints.txt", package(source), cwd=tmp_path)
    site = next(venv.glob("lib/*/site-packages"))
    for folder in (source / "streamvem", source / "service/streamvem_service"):
        assert files_under(site / folder.name) == files_under(folder)
    assert not {"service", "tests"} & {path.name for path in site.iterdir()}
    shutil.rmtree(source)

    run(venv / "bin/python", "-c", "import streamvem_service.launch, streamvem_service.client", cwd=tmp_path)
    run(venv / "bin/streamvem", "enhance", demo_file, "out.wav", cwd=tmp_path)
    before = si_sdr(demo_scene.noisy[:, 0], demo_scene.speech)
    assert si_sdr(soundfile.read(tmp_path / "out.wav")[0], demo_scene.speech) > before + 4
