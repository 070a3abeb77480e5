"""The examples, and tuning on a Dask cluster."""

import runpy

import onnx
import pytest
from conftest import ROOT
from PIL import Image
from support import ROWS, assert_same

import kernel_selector as ks


def test_faster_rcnn_head_stays_on_the_device_and_matches_the_references(monkeypatch):
    example = runpy.run_path(ROOT / "examples/faster_rcnn_head.py")
    tensors = example["network_outputs"]()
    on_device = {name: ks.to_device(array) for name, array in tensors.items()}
    with monkeypatch.context() as patch:
        for transfer in ("read", "write", "read_count"):
            patch.delattr(ks.Device, transfer)
        patch.delattr(ks.runtime.memory.DeviceMemory, "upload")
        results = example["head"](on_device)
    assert_same(results, example["head"](tensors, "host"), tolerance=1e-4)
    assert results[-1].get().all()


@pytest.mark.slow
def test_dask_post_processes_and_tunes(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("KERNEL_SELECTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.syspath_prepend(ROOT / "examples")
    import dask_batch

    workloads = [ROWS, ROWS.replace(op="max")]
    with dask_batch.local_cluster() as cluster, distributed.Client(cluster) as client:
        kept = dask_batch.run(client.get_executor(), range(4))
        results = ks.tune_all(workloads, client.get_executor(), budget=0)
    assert kept == [ks.ops.nms(*dask_batch.detector_output(image), 0.5, device="host").tolist() for image in range(4)]
    assert [result.params for result in results] == workloads
    assert all("tuned as" in str(ks.select(params)) for params in workloads)


@pytest.mark.slow
def test_the_detector_example_draws_what_nms_keeps(python, tmp_path):
    text = """
        <ir_version: 9, opset_import: ["": 18]>
        g (float[1, 3, 2, 2] x) => (float[1, 3, 2] scores, float[1, 3, 4] boxes)
        <float[1, 3, 2] given = {0, 0.9, 0, 0.95, 0, 0.85},
         float[1, 3, 4] at = {0, 0, 0.5, 0.5, 0, 0, 0.5, 0.6, 0.7, 0.7, 1, 1}>
        { peak = ReduceMax <keepdims=0> (x)  one = Sign (peak)  scores = Mul (given, one)  boxes = Mul (at, one) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    Image.new("RGB", (100, 100), "white").save(tmp_path / "photo.png")
    printed = python(ROOT / "examples/detect.py", "model.onnx", "photo.png", "result.png")
    assert "0.9500  box [0, 0, 50, 60]" in printed and "2 detections" in printed
    assert Image.open(tmp_path / "result.png").getpixel((71, 80)) == (0, 255, 0)
