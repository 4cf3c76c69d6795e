"""The OpenVINO backend and device, against PyTorch, ExecuTorch and Intel's wheel."""

import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import dynamic_cases
import model_cases
import numpy as np
import openvino_cases
import pytest
import torch
from executorch.backends.openvino.partitioner import OpenvinoPartitioner
from executorch.devtools import Inspector
from executorch.exir._serialize._program import (
    PTEFile,
    deserialize_pte_binary,
    serialize_pte_binary,
)
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.schema import DelegateCall, Int
from exported import CASES, each
from harness import Lambda, export, failure, run, taper
from torch import nn

import openvino

VERSION = openvino.__version__.partition("-")[0]
LIBRARY = next(Path(openvino.__file__).with_name("libs").glob("libopenvino_c.so*"))
X = torch.randn(2, 3, 16, 16)


def delegated(model, *flags):
    """The program, and the compiler's report."""
    program = model.folder / "openvino.pte"
    flags = ["-o", program, "--backend", "openvino", "--json", *flags]
    return program, json.loads(taper("compile", model.source, *flags).stdout)


def stored(program):
    return deserialize_pte_binary(Path(program).read_bytes()).program


def payloads(program):
    core = openvino.Core()
    return [
        core.import_model(bytes(data.data), "CPU") for data in stored(program).backend_delegate_data
    ]


def edited(program, change, path="edited.pte"):
    content = stored(program)
    change(content)
    Path(path).write_bytes(bytes(serialize_pte_binary(PTEFile(content))))
    return path


# Meaning

# These cases only move data, or compute in types and ranges that OpenVINO is not given.
LEFT_OUTSIDE = {
    "shuffles", "padding", "slices_from_any_position", "a_window_at_a_position",
    "other_precisions", "integer_arithmetic", "integer_images", "antialiased_uint8",
    "resizing_of_bytes", "a_frame_of_any_size_is_resized",
}  # fmt: skip


@each(CASES + openvino_cases.CASES)
def test_payloads_and_the_device_match_pytorch(exported, make):
    model = exported(make)
    program, report = delegated(model)
    of_program = model.check(program)["nodes"]
    model.check_on_executorch(program)
    of_device = model.check(model.source, "--device", "openvino", "--repeat", 1)["nodes"]
    uses = [report["delegates"] > 0, "openvino" in of_program, "openvino" in of_device]
    assert uses == [make.__name__ not in LEFT_OUTSIDE] * 3


@each(model_cases.NETWORKS)
def test_a_network_is_one_payload(exported, make):
    program, report = delegated(exported(make))
    assert report["delegates"] == 1
    # Tokens and masks are integers of unknown range.
    outside = {op.name for op in stored(program).execution_plan[0].operators}
    assert outside <= {"aten::embedding", "aten::_to_copy"}


@each([
    *model_cases.NETWORKS, model_cases.buffers_keep_their_writes,
    dynamic_cases.images_of_any_size, openvino_cases.outputs_that_are_inputs,
    openvino_cases.cumulative_sums_of_constants, openvino_cases.indexing_by_a_mask,
    openvino_cases.a_size_that_no_tensor_of_the_payload_has,
])  # fmt: skip
def test_we_run_the_payloads_of_executorch(exported, make):
    model = exported(make)
    partitioner = OpenvinoPartitioner([CompileSpec("device", b"CPU")])
    assert (
        "openvino" in model.check(model.lower_with_executorch("theirs.pte", [partitioner]))["nodes"]
    )


@each([openvino_cases.a_size_that_no_tensor_of_the_payload_has])
def test_a_size_arrives_as_an_integer_and_stays_dynamic(exported, make):
    program, _ = delegated(exported(make))
    (plan,) = stored(program).execution_plan
    calls = [instruction.instr_args for instruction in plan.chains[0].instructions]
    (arguments,) = [call.args for call in calls if isinstance(call, DelegateCall)]
    (payload,) = payloads(program)
    assert len(payload.inputs) + len(payload.outputs) == len(arguments)
    (size,) = [
        port
        for port, argument in zip(payload.inputs, arguments, strict=False)
        if isinstance(plan.values[argument].val, Int)
    ]
    assert (size.element_type, list(size.shape)) == (openvino.Type.i64, [1])
    assert payload.outputs[0].partial_shape.is_dynamic


def test_the_mean_of_an_empty_input_is_nan():
    module, sizes = Lambda(lambda _, x: x.mean(0)), ({0: torch.export.Dim("n", max=8)},)
    export(module, (torch.ones(3, 2),), "m.pt2", dynamic_shapes={"inputs": sizes})
    [[means]], report = run("m.pt2", [(torch.ones(0, 2),)], Path(), "--device", "openvino")
    assert "openvino" in report["nodes"]
    assert np.isnan(means).tolist() == [True, True]


def test_an_index_out_of_range_is_an_error():
    module = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 2))
    export(module, (torch.tensor([1, 2]),), "m.pt2")
    report = taper("compile", "m.pt2", "-o", "m.pte", "--backend", "openvino").stdout
    assert "left outside: 1 x aten.embedding.default" in report
    np.save("ids.npy", np.array([1, 5]))
    for arguments in (["m.pte"], ["m.pt2", "--device", "openvino"]):
        assert "index 5 is out of range" in failure("run", *arguments, "-i", "ids.npy")


@pytest.mark.parametrize(("taps", "padding", "misses"), [(2, 4, True), (3, 5, False)])
def test_a_window_that_may_miss_a_small_image_stays_outside(taps, padding, misses):
    sizes = ({2: torch.export.Dim("n", min=2, max=9)},)
    module = nn.Conv1d(3, 4, taps, padding=padding, dilation=5)
    export(module, (torch.randn(1, 3, 9),), "m.pt2", dynamic_shapes=sizes)
    done = taper("compile", "m.pt2", "-o", "m.pte", "--backend", "openvino")
    assert ("nothing but padding" in done.stdout) == misses


# Specs, threads and tools


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 64, 7), nn.Linear(64, 5)

    def forward(self, x):
        features = self.conv(x).relu()
        return self.head(features.mean((2, 3)))


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """A .pt2, with its program and record beside it."""
    source = export(Network(), (X,), tmp_path_factory.mktemp("network") / "m.pt2")
    outputs = ["-o", source.with_suffix(".pte"), "--etrecord", source.with_suffix(".etrecord")]
    taper("compile", source, *outputs, "--backend", "openvino")
    return source


@pytest.fixture
def payload(network):
    return network.with_suffix(".pte")


def specs_of(program):
    (delegate,) = stored(program).execution_plan[0].delegates
    assert delegate.id == "OpenvinoBackend"
    return {spec.key: bytes(spec.value).decode() for spec in delegate.compile_specs}


def error_of(*arguments):
    done = taper("check", *arguments, "--only-given", "--tolerance", 0.1, "--json")
    return json.loads(done.stdout)["methods"][0]["trials"][0]["error"]


def test_a_cpu_computes_in_f32_unless_a_spec_says_otherwise(network, payload):
    assert specs_of(payload) == {"device": "CPU"}
    assert error_of(payload, "--against", network) < 1e-5
    flags = ["--backend", "openvino", "--spec", "inference_precision=bf16"]
    taper("compile", network, "-o", "m.pte", *flags)
    assert specs_of("m.pte") == {"device": "CPU", "inference_precision": "bf16"}
    has_bf16 = "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    assert error_of("m.pte", "--against", network) > 1e-5 or not has_bf16


def test_wrong_specs_are_refused_before_any_work(payload):
    def refusal(spec):
        arguments = ["absent.pt2", "-o", "m.pte", "--backend", "openvino", "--spec", spec]
        return failure("compile", *arguments, env={"OPENVINO_LIB_PATH": "absent.so"})

    assert "must be f32, f16 or bf16" in refusal("inference_precision=fp16")
    assert "must be f32, f16 or bf16" in refusal("inference_precision=F32")
    assert "it has: device, inference_precision" in refusal("precision=f16")

    def add_spec(program):
        specs = program.execution_plan[0].delegates[0].compile_specs
        specs.append(CompileSpec("inference_precision", b"int8"))

    assert "must be f32, f16 or bf16" in failure("run", edited(payload, add_spec))


@pytest.mark.parametrize("threads", [1, 2])
def test_threads_are_honored(network, payload, threads):
    # The reference engine has one thread, so the count is OpenVINO's own.
    done = taper("run", payload, "--device", "reference", "--threads", threads, "--json")
    assert json.loads(done.stdout)["threads"] == min(threads, len(os.sched_getaffinity(0)))


@pytest.mark.parametrize(
    "device", ["AUTO", "AUTO:CPU", "HETERO:CPU", "AUTO:-GPU", "AUTO:CPU,-NPU", "BATCH:CPU(2)"]
)
def test_a_device_that_is_made_of_others_computes_in_f32(network, device):
    assert error_of(network, "--device", f"openvino:{device}") < 1e-5


def test_the_device_computes_in_f16_on_request(network):
    flags = ["--device", "openvino", "--precision", "fp16"]
    assert set(json.loads(taper("run", network, *flags, "--json").stdout)["nodes"]) == {"openvino"}
    has_f16 = "FP16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    assert error_of(network, *flags) < (1e-2 if has_f16 else 1e-5)


def convolution_line():
    lines, first = inspect.getsourcelines(Network.forward)
    return first + next(k for k, line in enumerate(lines) if "self.conv" in line)


@pytest.mark.parametrize(("suffix", "device"), [(".pte", "cpu"), (".pt2", "openvino:CPU")])
def test_layers_have_their_source_lines_in_the_profile(network, suffix, device):
    done = taper("run", network.with_suffix(suffix), "--device", device, "--profile", "--json")
    report = json.loads(done.stdout)
    assert sum(row["ms"] for row in report["profile"]) == pytest.approx(report["profile_ms"])
    row = max(report["profile"], key=lambda row: row["flops"])
    assert (row["engine"], row["module"]) == ("openvino", "conv")
    assert row["source"].startswith(f"test_openvino.py:{convolution_line()} ")
    assert row["flops"] == 2 * (2 * 64 * 10 * 10) * (3 * 7 * 7)
    assert "Convolution" in row["kernel"]
    assert row["ms"] > 0


def test_a_dump_reaches_inside_the_payload(network, payload):
    record = network.with_suffix(".etrecord")
    taper("run", payload, "--etdump", "m.etdump")
    for subject in ([payload], ["--etrecord", record]):
        done = taper("inspect", *subject, "--etdump", "m.etdump", "--json")
        assert done.stderr == ""
        nodes = json.loads(done.stdout)["methods"][0]["nodes"]
        (node,) = [node for node in nodes if "conv" in node["operator"]]
        assert (node["module"], node["results"]) == ("conv", ["float32[2, 64, 10, 10]"])
        assert "inside" in node
        assert min(node["ms"]) > 0
    events = Inspector("m.etdump", etrecord=str(record)).event_blocks[-1].events
    traces = [trace for e in events if e.is_delegated_op for trace in e.stack_traces.values()]
    assert any(f"line {convolution_line()}" in trace for trace in traces)


def test_check_compares_a_payload_with_its_source_and_the_device_node_by_node(network, payload):
    taper("check", payload, "--against", network)
    assert "compared with itself" in failure("check", payload)
    other = export(Network(), (X,), "other.pt2")
    assert "--device openvino" in taper("check", payload, "--against", other, status=1).stdout
    taper("check", network, "--device", "openvino", "--etdump", "m.etdump")
    nodes = json.loads(taper("inspect", network, "--etdump", "m.etdump", "--json").stdout)
    (node,) = [node for node in nodes["methods"][0]["nodes"] if "conv2d" in node["operator"]]
    assert 0 < node["error"] < 1e-5


# What can go wrong


def environment(**variables):
    """With no Python on its path."""
    return {"PATH": str(Path.cwd())} | {name: str(value) for name, value in variables.items()}


@pytest.mark.parametrize(
    "variables",
    [
        {"OPENVINO_LIB_PATH": LIBRARY},
        {"OPENVINO_LIB_PATH": LIBRARY.parent},
        {"LD_LIBRARY_PATH": f"/absent:{LIBRARY.parent}"},
        {"VIRTUAL_ENV": sys.prefix},
        {"CONDA_PREFIX": sys.prefix},
        {"PATH": Path(sys.executable).parent},
    ],
    ids=lambda variables: next(iter(variables)),
)
def test_the_library_is_found(payload, variables):
    taper("run", payload, env=environment(**variables))
    listed = taper("devices", env=environment(**variables)).stdout
    assert re.search(rf"^openvino:CPU +\S.*OpenVINO {re.escape(VERSION)}$", listed, re.MULTILINE)


def test_without_the_library_all_else_works(network, payload):
    bare = environment()
    for arguments in (
        ["compile", network, "-o", "m.pte", "--backend", "openvino"],
        ["run", payload],
        ["run", network, "--device", "openvino"],
    ):
        assert "pip install openvino" in failure(*arguments, env=bare)
    assert not Path("m.pte").exists()
    assert "openvino" not in taper("devices", env=bare).stdout
    for arguments in (
        ["run", network],
        ["ops", payload],
        ["inspect", payload],
        ["ops", "--supported"],
    ):
        taper(*arguments, env=bare)
    assert "absent.so" in failure("run", payload, env=environment(OPENVINO_LIB_PATH="absent.so"))


def test_a_library_that_is_too_old_is_named_and_not_listed(network):
    Path("old.c").write_text(
        'int ov_get_openvino_version(const char** build) { *build = "2024.6.0-17404"; return 0; }'
        "void ov_version_free(void* version) {}"
    )
    subprocess.run(["cc", "-shared", "-fPIC", "old.c", "-o", "old.so"], check=True)
    old = environment(OPENVINO_LIB_PATH=Path("old.so").resolve())
    message = failure("run", network, "--device", "openvino", env=old)
    assert "OpenVINO 2024.6.0 is too old: taper needs 2025.1 or later" in message
    assert "openvino" not in taper("devices", env=old).stdout


def test_a_list_must_leave_a_device(network):
    skipped = ",".join(f"-{name}" for name in openvino.Core().available_devices)
    assert "has no device" in failure("run", network, "--device", f"openvino:AUTO:{skipped}")


def test_an_absent_device_gets_those_that_are_present(network, payload):
    def move(program):
        program.execution_plan[0].delegates[0].compile_specs[0].value = b"TPU\0"

    for arguments in (
        ["compile", network, "-o", "m.pte", "--backend", "openvino", "--spec", "device=TPU"],
        ["run", network, "--device", "openvino:TPU"],
        ["run", edited(payload, move)],
    ):
        assert re.search("no device 'TPU'\n.*it has: CPU", failure(*arguments))


def test_a_payload_from_elsewhere_names_both_makers(payload):
    content = payload.read_bytes()
    size = int.from_bytes(content[content.index(b"RR_UPCVO") + 12 :][:8], "little")
    maker = content[content.index(b"meta=") :][:size].decode()
    ours = maker.partition(";isa=")[2].partition(";")[0]
    older = "2019" + VERSION[4:]
    for old, new in [(VERSION, older), (ours, "Intel SSE".ljust(len(ours), "4"))]:
        Path("m.pte").write_bytes(content.replace(maker.encode(), maker.replace(old, new).encode()))
        message = failure("run", "m.pte", "--no-verify")
        assert re.search(
            f"compiled by .*{re.escape(new)}.*, and this is .*{re.escape(old)}", message
        )


def test_a_damaged_or_misused_payload_is_an_error(payload):
    def cut(program):
        program.backend_delegate_data[0].data = program.backend_delegate_data[0].data[:-500]

    def drop_argument(program):
        program.execution_plan[0].chains[0].instructions[0].instr_args.args.pop(0)

    assert "OpenVINO cannot load it" in failure("run", edited(payload, cut))
    assert "1 inputs and 1 outputs" in failure("run", edited(payload, drop_argument))
    assert "cannot be compiled again" in failure("compile", payload, "-o", "again.pte")


def test_each_method_has_payloads_of_its_own(network):
    export(Lambda(lambda _, x: x.tanh()), (X,), "other.pt2")
    taper("compile", network, "--method", "other=other.pt2", "-o", "m.pte", "--backend", "openvino")
    taper("check", "m.pte", "--against", network)
    taper("check", "m.pte", "-m", "other", "--against", "other.pt2")
