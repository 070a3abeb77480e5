import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

import kernel_selector as ks
from kernel_selector.cli import app

ROOT = Path(__file__).parent.parent

# Before collection, which selects kernels: no test may see the user's tuning results or settings.
_cache = tempfile.TemporaryDirectory()
os.environ["KERNEL_SELECTOR_CACHE_DIR"] = _cache.name
# xdist's workers inherit this variable, and so compile each program once between them.
_programs = os.environ.setdefault("PROGRAMS_OF_THE_TESTS", os.path.join(_cache.name, "shared"))
for _folder in ("programs", "templates"):
    Path(_programs, _folder).mkdir(parents=True, exist_ok=True)
    Path(_cache.name, _folder).symlink_to(Path(_programs, _folder))
for _name in ("FORCE", "DENY", "DUMP_DIR"):
    os.environ.pop(f"KERNEL_SELECTOR_{_name}", None)


@pytest.fixture
def registry():
    """A copy of the registry, in force for one test."""
    with ks.current_registry().copy().activate() as active:
        yield active


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def python(tmp_path):
    """Runs Python in a new process, in an empty folder, and returns what it printed."""

    def run(*arguments, status=0, **variables):
        paths = [str(ROOT), str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(paths),
            **{k: str(v) for k, v in variables.items()},
        }
        finished = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=240,
        )
        assert finished.returncode == status, finished.stdout
        return finished.stdout

    return run
