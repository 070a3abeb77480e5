import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import ROOT
from support import ROWS, RowSum, variant

import kernel_selector as ks
from kernel_selector.selection import tuning_store
from kernel_selector.tuning import tuner


class Delayed(RowSum):
    """Right, and slow by default on the tests' clock."""

    name = "reduce_delayed"
    template = RowSum.template.replace("sum = 0", "sum = 0 * DELAY")
    delay = ks.Tunable(20_000, 0)

    def stages(self, params, device):
        yield ks.Stage(self.template, params.input.shape[0], constants={"DELAY": self.delay})


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNEL_SELECTOR_CACHE_DIR", str(tmp_path / "cache"))
    return tuning_store.store_path()


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Kernels run and are checked, but their times are made up, so that no test depends on the machine's load."""
    monkeypatch.setattr(tuner._Bench, "_time", lambda self, plan, *_: 10 + plan.kernel.options.get("delay", 0))


@pytest.fixture
def tuned():
    with ks.Registry([Delayed]).activate() as registry:
        ks.tune(ROWS)
        yield registry


def test_a_fast_but_wrong_kernel_loses():
    kernels = [variant("a_wrong", "i < input_dim1", "i < 1"), variant("broken", "sum = 0", "sum ="), Delayed]
    with ks.Registry(kernels).activate():
        result = ks.tune(ROWS)
        assert [(t.name, t.status) for t in result][2:] == [
            ("reduce_a_wrong", "wrong"),
            ("reduce_broken", "failed"),
        ]
        assert result.best.options == {"delay": 0} and "values differ" in str(result)
        assert ks.select(ROWS).best.name == "reduce_delayed"


def test_the_winner_serves_its_size_class_only(tuned):
    selection = ks.select(ROWS.replace(input="60x99"))
    assert selection.best.kernel.delay == 0 and "tuned as reduce_delayed(delay=0)" in str(selection)
    assert "#define DELAY 0" in ks.compile(ROWS).source
    assert ks.select(ROWS.replace(input="640x100")).best.kernel.delay == 20_000


def test_force_and_deny_come_first(tuned):
    tuned.register(RowSum)
    assert ks.select(ROWS, kernel="reduce_row_sum").best.name == "reduce_row_sum"
    assert ks.select(ROWS, deny=["reduce_delayed"]).best.name == "reduce_row_sum"


def test_noise_does_not_displace_the_default(monkeypatch):
    # The challenger looks a third faster at first, and then wins only two rounds in three.
    times = iter([100, 66, *[100, 90, 100, 90, 100, 104] * 3])
    monkeypatch.setattr(tuner._Bench, "_time", lambda *_: next(times))
    with ks.Registry([variant("a"), variant("b")]).activate():
        assert ks.tune(ROWS).best.name == "reduce_a"


def test_own_inputs_are_used_and_checked():
    with ks.Registry([variant("a_positive", "sum += INPUT", "sum += (INPUT_LOAD(0) < 99) * INPUT"), RowSum]).activate():
        assert ks.tune(ROWS, [np.full((64, 100), 100, np.float32)]).best.name == "reduce_row_sum"
        with pytest.raises(ks.InputError, match="64x100"):
            ks.tune(ROWS, [np.ones(3, np.float32)])


def test_the_budget_skips_and_an_interruption_keeps_what_was_finished(path):
    def interrupt(trial):
        if trial.options == {"delay": 0}:
            raise KeyboardInterrupt

    with ks.Registry([Delayed]).activate():
        assert [trial.status for trial in ks.tune(ROWS, budget=0, save=False)] == ["ok", "skipped"]
        assert not path.exists()
        with pytest.raises(KeyboardInterrupt):
            ks.tune(ROWS, progress=interrupt)
        assert ks.select(ROWS).best.kernel.delay == 0


def test_a_launch_that_would_outlast_the_budget_is_skipped():
    with ks.Registry([variant("a"), variant("b", serial_steps=lambda self, params: 10**12)]).activate():
        assert [trial.status for trial in ks.tune(ROWS)] == ["ok", "skipped"]


@pytest.mark.slow
def test_a_result_survives_a_restart_and_lapses_on_an_edit(python, tmp_path):
    template = tmp_path / "mine.cl.j2"
    template.write_text(RowSum.template)
    setup = f"""
import sys; sys.path.append({str(ROOT / "tests")!r})
import kernel_selector as ks
from support import ROWS, variant
from pathlib import Path
ks.register(variant("mine", template=Path("mine.cl.j2").resolve()))
"""
    python("-c", f"{setup}ks.tune(ROWS, budget=0)")
    assert "tuned as reduce_mine" in python("-c", f"{setup}print(ks.select(ROWS))")
    template.write_text(RowSum.template.replace("sum = 0", "sum = 0.0f"))
    assert "tuned as" not in python("-c", f"{setup}print(ks.select(ROWS))")


_VERSION_1 = {
    "version": 1,
    "entries": [
        {
            "device": "Some GPU",
            "driver": "Vendor 1.0",
            "primitive": "reduce",
            "params": {"input": {"shape": [64, 100]}, "op": "sum", "axis": 1},
            "kernel": "reduce_gpu_rows",
            "options": {"lanes": 128},
            "source": "0123456789abcdef",
            "microseconds": 14.5,
            "untuned_kernel": "reduce_gpu_rows",
            "untuned_microseconds": 17.0,
            "note": "added by a user",
        }
    ],
}
_WRITER = f"""
import sys
from kernel_selector.selection.tuning_store import Entry, add
for number in range(int(sys.argv[2])):
    add([Entry(**{{**{_VERSION_1["entries"][0]!r}, "device": f"{{sys.argv[1]}} {{number}}"}})])
    print(flush=True)
"""


def test_version_1_files_open_whole(tmp_path, path):
    (tmp_path / "old.json").write_text(json.dumps(_VERSION_1), encoding="utf-16")
    assert ks.merge_tuning(tmp_path / "old.json") == 1
    assert json.loads(path.read_text()) == _VERSION_1


@pytest.mark.slow
def test_eight_processes_lose_nothing(python, path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: python("-c", _WRITER, name, 10), range(8)))
    assert len(tuning_store.load(path).entries) == 80


def test_a_kill_during_a_write_leaves_a_readable_file(path):
    dying = "import os\ncalls = iter([0, 0, 9])\nos.fsync = lambda _: os.kill(os.getpid(), next(calls))\n"
    finished = subprocess.run([sys.executable, "-c", dying + _WRITER, "gpu", "5"], cwd=ROOT, capture_output=True)
    assert finished.returncode == -signal.SIGKILL and len(tuning_store.load(path).entries) == 2
    tuning_store.add([tuning_store.Entry(**_VERSION_1["entries"][0])])
    assert len(tuning_store.load(path).entries) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"version": 1,\n "entr', "line 2"), ('{"version": 2}', "newer release"), ("[]", "dictionary")],
)
def test_a_damaged_or_newer_file_is_reported_and_kept(path, content, message):
    path.parent.mkdir()
    path.write_text(content)
    with pytest.warns(ks.KernelSelectorWarning, match=message):
        assert ks.select(ROWS).override is None
    with pytest.raises(ks.TuningFileError, match=message):
        ks.tune(ROWS)
    assert path.read_text() == content


@pytest.mark.parametrize("options", [{"delay": "0; while (1)"}, {"delay": 5}, {"delay": False}, {"name": "x"}])
def test_stored_values_are_validated(tuned, path, options):
    content = json.loads(path.read_text())
    content["entries"][0]["options"] = options
    path.write_text(json.dumps(content))
    with pytest.warns(ks.KernelSelectorWarning, match="option"):
        assert ks.select(ROWS).best.kernel.delay == 20_000


def test_recording_extends_a_workload_file(tmp_path):
    file, x = tmp_path / "used.json", np.ones((64, 100), np.float32)
    ks.ops.reduce(x, "sum", 1)
    with ks.record_workloads(file):
        ks.ops.reduce(x, "sum", 1), ks.ops.reduce(x[1:], "sum", 1)
    with ks.record_workloads(file):
        ks.ops.softmax(x), ks.ops.reduce(x, "sum", 1)
    assert ks.load_workloads(file) == [ROWS, ks.primitives.SoftmaxParams(input="64x100")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_workload_files_saved_on_windows(tmp_path, encoding):
    file = tmp_path / "by hand.json"
    text = '[\n {"primitive": "reduce",\n  "params": {"input": "64x100", "op": "sum", "axis": 1}}\n]\n'
    file.write_text(text, encoding=encoding, newline="\r\n")
    assert ks.load_workloads(file) == [ROWS]
    for old, new, message in (
        ("1}}", "1,}}", "line 3"),
        ('"axis"', '"axes"', "workload 1: reduce: axes"),
        ('"axis"', '"op"', "twice"),
    ):
        file.write_text(text.replace(old, new), encoding=encoding)
        with pytest.raises(ks.InputError, match=message):
            ks.load_workloads(file)
