import importlib.metadata
import json
import re
import sys

import numpy as np
import pytest
from conftest import ROOT
from PIL import Image
from support import PRIMITIVES, variant

import kernel_selector as ks


def test_demo_draws_three_faces_with_a_tuned_kernel(cli, tmp_path):
    (tmp_path / "faces.png").write_text("the user's own")
    text = cli("demo")
    assert "3 faces" in text and "0.2543  0.1342  0.3911  0.3604" in text and "* detection_output_ref" not in text
    assert (tmp_path / "faces.png").read_text() == "the user's own"
    assert tuple(np.array(Image.open(tmp_path / "faces-2.png"))[100, 163]) == (0, 255, 90)


def test_devices_and_list(cli):
    assert ks.get_device().info.name in cli("devices")
    assert ks.DeviceInfo.model_validate_json(cli("devices", "--json")) == ks.get_device().info
    assert set(cli("list").split()) >= {kernel.name for kernel in ks.current_registry().kernels()}
    assert "reduce_ref" not in cli("list", "nms")


def test_explain_and_source_read_params(cli):
    text = cli(
        "explain",
        "reduce",
        "input=8x21x5x5:f16:byxf",
        "op=sum",
        "axis=0,2",
        "keepdims=true",
        "activation=clamp,0,6",
    )
    assert "axis=(0, 2), keepdims=True" in text and "clamp(0.0, 6.0)" in text
    assert "void top_k_ref" in cli("source", "top_k", "input=99", "k=3", "--kernel", "top_k_ref")


def test_version_and_list_as_json(cli):
    assert importlib.metadata.version("kernel-selector") in cli("--version")
    listed = {each["kernel"]: each for each in json.loads(cli("list", "softmax", "--json"))}
    assert 256 in listed["softmax_gpu"]["options"]["lanes"] and "reduce_ref" not in listed


@pytest.mark.parametrize("device", ["intel-xe", "amd-rdna", "arm-mali", "nvidia-h100"])
def test_a_named_device_stands_in_for_one_that_is_not_here(cli, device):
    assert "* softmax_gpu" in cli("explain", "softmax", "x=999x999", "--device", device)
    text = cli("source", "softmax", "x=999x999", "--device", device, "--kernel", "softmax_gpu(lanes=128)")
    assert "void softmax_gpu" in text and "local size (128,)" in text


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        (("explain", "sofmax"), "softmax"),
        (("check", "softmax_rev"), "softmax_ref"),
        (("explain", "top_k", "axsi=0"), "axis"),
    ],
)
def test_a_misspelt_name_gets_a_suggestion(cli, arguments, meant):
    with pytest.raises(ks.KernelSelectorError, match=f"did you mean {meant}"):
        cli(*arguments)


def test_check_takes_a_primitive(cli):
    assert "box_iou_ref" in cli("check", "box_iou", "--generated=0")


@pytest.mark.slow
def test_a_report_has_the_device_the_checks_and_the_timings(cli, tmp_path):
    cli("report", "mine.json", "--primitive", "reorder", "--generated=0")
    report = json.loads((tmp_path / "mine.json").read_text())
    assert ks.DeviceInfo(**report["device"]) == ks.get_device().info
    assert "reorder_ref" in report["checks"] and "FAILED" not in str(report)
    assert [min(timing.values()) > 0 for timing in report["microseconds"].values()] == [True, True]


def test_check_reports_and_fails(cli, registry):
    ks.register(variant("wrong", "sum = 0", "sum = 1"))
    text = cli("check", "prior_box_ref", "reduce_wrong", "--generated", "1", status=1)
    assert "reproduce:" in text and "1 passed, 1 failed" in text


def test_errors_are_one_message_and_text_stays_text(python):
    text = python("-m", "kernel_selector", "check", "[bold]\x1b[2Jtypo", status=1)
    assert text.startswith("error: unknown kernel '[bold]") and "\x1b" not in text and "Traceback" not in text


@pytest.mark.slow
@pytest.mark.parametrize("primitive", PRIMITIVES)
def test_new_writes_a_working_kernel(cli, registry, primitive, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    cli("new", primitive, "mine")
    assert "1 passed" in cli(
        "check", "--load", f"{primitive}_mine.py", f"{primitive}_mine", "--generated=1", "--max-elements=1500"
    )


def test_new_writes_a_passing_test_and_overwrites_nothing(cli, python, tmp_path):
    cli("new", "softmax")
    assert " passed" in python("-m", "pytest", "-q", "-k", "classes", "test_softmax_custom.py")
    (tmp_path / "softmax_custom.py").unlink()
    with pytest.raises(ks.InputError, match="nothing was written"):
        cli("new", "softmax")
    assert not (tmp_path / "softmax_custom.py").exists()


@pytest.mark.slow
def test_new_works_for_a_loaded_primitive(python, tmp_path):
    tutorial = (ROOT / "docs/add-a-primitive.md").read_text()
    for name, text in re.findall(r"```\w+\n(?:#|//) (\S+)\n(.*?)```", tutorial, re.DOTALL):
        (tmp_path / name).write_text(text)
    python("-m", "kernel_selector", "new", "--load", "box_area.py", "box_area", "fast")
    loads = ("--load", "box_area.py", "--load", "box_area_fast.py")
    assert "1 passed" in python("-m", "kernel_selector", "check", *loads, "box_area_fast", "--generated=2")


def test_tune_plots_exports_and_merges(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNEL_SELECTOR_CACHE_DIR", str(tmp_path / "here"))
    arguments = ("softmax", "input=9x99")
    assert "untuned choice" in cli("tune", *arguments, "--budget", "0", "--plot", "times.png", "--export", "fleet.json")
    assert Image.open(tmp_path / "times.png").width > 100
    monkeypatch.setenv("KERNEL_SELECTOR_CACHE_DIR", str(tmp_path / "there"))
    assert "tuned as" not in cli("explain", *arguments)
    cli("tune", "--merge", "fleet.json")
    assert "tuned as" in cli("explain", *arguments)
    assert "softmax" in cli("tune", "--list")
    cli("tune", "reduce", "--clear")
    assert "tuned as" in cli("explain", *arguments)
    cli("tune", "--clear")
    assert "tuned as" not in cli("explain", *arguments)
