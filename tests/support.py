"""What several test files share."""

import functools
import inspect
import shutil

import numpy as np
import onnx
import pytest

import kernel_selector as ks
from kernel_selector.primitives import ReduceParams
from kernel_selector.testing.cases import Cases

BIG_GPU = ks.DeviceInfo(
    name="big",
    kind="gpu",
    compute_units=132,
    max_work_group_size=1024,
    local_memory=48 * 1024,
    extensions=("cl_khr_fp64",),
)
SMALL_GPU = ks.DeviceInfo(name="small", kind="gpu", compute_units=4, max_work_group_size=256, local_memory=16 * 1024)
CPU = ks.DeviceInfo(name="cpu", kind="cpu", max_work_group_size=4096, extensions=("cl_khr_fp64",))

PRIMITIVES = sorted(ks.current_registry().primitives())
needs_oclgrind = pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed")


def f32(values):
    return np.array(values, np.float32)


def on_every_kernel(op, *inputs, **attributes):
    """The op's result on the host, and with each kernel that takes these arguments."""
    results = {"host": getattr(ks.ops, op)(*inputs, **attributes, device="host")}
    for kernel in ks.current_registry().kernels(ks.current_registry().primitive(op)):
        try:
            results[kernel.name] = getattr(ks.ops, op)(*inputs, **attributes, kernel=kernel.name)
        except ks.NoKernelError:
            continue
    assert len(results) > 2, f"no tuned kernel took the arguments: {list(results)}"
    return results


def assert_same(got, want, note="", tolerance=0.0):
    for a, b in zip(*(x if isinstance(x, tuple) else (x,) for x in (got, want)), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert a.shape == b.shape, note
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=note)


def expect_everywhere(want, op, *inputs, tolerance=0.0, **attributes):
    for name, result in on_every_kernel(op, *inputs, **attributes).items():
        assert_same(result, want, name, tolerance)


def sample_call(primitive, sample=None):
    """A sample's op, inputs and attributes; by default the smallest sample that has something to compute."""
    samples = ks.current_registry().primitive(primitive).samples()
    filled = [each for each in samples.values() if all(desc.size for desc in each.tensors().values())]
    filled = [each for each in filled if not getattr(each, "post_ops", ())]
    params = samples[sample] if sample else min(filled, key=lambda each: sum(d.size for d in each.tensors().values()))
    inputs = list(params.make_inputs(ks.Values(np.random.default_rng(0))))
    op = getattr(ks.ops, primitive)

    def on_flat_inputs(*arrays, **attributes):
        rest, fields = iter(arrays), [getattr(params, name) for name in params.input_names]
        grouped = [[next(rest) for _ in each] if isinstance(each, tuple) else each and next(rest) for each in fields]
        return op(**dict(zip(inspect.signature(op).parameters, grouped, strict=False)), **attributes)

    arguments = inspect.signature(op).parameters.keys() - {*params.input_names, "post_ops"}
    return on_flat_inputs, inputs, {name: value for name, value in params if name in arguments}


class RowSum(ks.Kernel[ReduceParams]):
    """A correct throwaway kernel for tests to vary."""

    name = "reduce_row_sum"
    dtypes = ("f32",)
    op = "sum"
    template = """
    {% call kernel() %}
        const int row = get_global_id(0);
        if (row >= output_size) return;
        float sum = 0;
        for (int i = 0; i < input_dim1; i++) sum += INPUT_LOAD(INPUT_INDEX(row, i));
        OUTPUT_STORE(row, sum);
    {% endcall %}
    """

    def unsupported(self, params, device):
        if params.op != self.op or params.input.rank != 2 or params.axes != (1,) or params.count > 300:
            yield f"it does only {self.op} along short rows"

    def priority(self, params, device):
        return ks.Priority.PREFERRED

    def stages(self, params, device):
        yield ks.Stage(self.template, params.input.shape[0])


def variant(suffix, old="", new="", **members):
    """RowSum with another name, and with one piece of its template replaced."""
    assert old in RowSum.template
    members = {"name": f"reduce_{suffix}", "template": RowSum.template.replace(old, new), **members}
    return type("Variant", (RowSum,), members)


ROWS = ReduceParams(input="64x100", op="sum", axis=1)


def best_priority(kernel, device):
    """Over its samples and a few random cases."""
    cases = Cases(kernel(), device, vary_options=False, compared=1)
    drawn = filter(None, map(cases.named, cases.names(8)))
    return max((case.kernel.priority(case.params, device) for case in drawn), default=ks.Priority.LAST_RESORT)


@functools.cache
def own_kernels():
    """Those that are made for a device such as the one at hand."""
    device = ks.get_device().info
    return [each for each in ks.current_registry().kernels() if best_priority(each, device) > ks.Priority.REFERENCE]


def model_of(text, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "local": 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return model
