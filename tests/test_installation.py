"""The package holds every file, however it is built. tests/deploy/test_image.py runs an installation."""

import shutil
import subprocess
import sys

import pytest

from tests.harness.image import ROOT, copy_context
from tests.harness.programs import program
from tests.harness.server import environment

UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, env=environment({"PYTHONPATH": ""}), check=True)


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def wheel(source):
    run(*UV, "build", "--python", sys.executable, cwd=source)
    return next(source.glob("dist/*.whl"))


def git_url(source):
    shutil.copy(ROOT / ".gitignore", source)
    git = [program("git"), "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        run(*git, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_every_file_is_installed(package, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    copy_context(source)
    install = [*UV, "pip", "install", "--python", sys.executable, "--no-deps", "--target", site]
    run(*install, package(source), cwd=tmp_path)
    for folder in (source / "streamvem", source / "service/streamvem_service"):
        assert files_under(site / folder.name) == files_under(folder)
    assert not {"service", "tests"} & {path.name for path in site.iterdir()}
    assert (site / "bin/streamvem").is_file()
