"""Checks our ETRecords with ExecuTorch's Inspector."""

import inspect
from pathlib import Path

import pytest
import torch
from executorch.backends.vulkan.serialization.vulkan_graph_serialize import (
    extract_vk_flatbuffer,
    flatbuffer_to_vk_graph,
)
from executorch.devtools import Inspector, parse_etrecord
from executorch.devtools.etdump import schema_flatcc as etdump
from executorch.devtools.etdump.serialize import serialize_to_etdump_flatcc
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.schema import DelegateCall, KernelCall
from harness import export, taper
from torch import nn


class Head(nn.Module):
    def forward(self, x):
        values, _ = x.sort(-1)
        return values.reshape(x.shape[0], -1).clamp(max=torch.inf).tanh()


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU())
        self.head = Head()

    def forward(self, x):
        return self.head(self.body(x))


def compile_network(*flags, **options):
    """Returns the program as ExecuTorch reads it."""
    export(Network(), (torch.randn(2, 3, 6, 6)[: 2 if options else 1],), "m.pt2", **options)
    taper("compile", "m.pt2", "-o", "m.pte", "--etrecord", "m.etrecord", *flags)
    return deserialize_pte_binary(Path("m.pte").read_bytes()).program


def inspect_events(places):
    """ExecuTorch's view of one event for each instruction and call inside its delegate, or -1."""
    events = [
        etdump.Event(
            etdump.ProfileEvent(None if call >= 0 else f"event{k}", 0, k, call, "", None, 0, 1),
            None,
            None,
        )
        for k, call in places
    ]
    run = etdump.RunData("Execute", -1, [], events)
    dump = serialize_to_etdump_flatcc(etdump.ETDumpFlatCC(0, [run]))
    Path("m.etdump").write_bytes(len(dump).to_bytes(4, "little") + dump)
    return Inspector("m.etdump", etrecord="m.etrecord").event_blocks[0].events


def assert_comes_from_the_tanh(event):
    lines, first = inspect.getsourcelines(Head.forward)
    (trace,) = event.stack_traces.values()
    assert event.op_types == ["aten.tanh.default"]
    assert f'{Path(__file__).name}", line {first + 2},' in trace
    assert lines[2].strip() in trace
    (modules,) = event.module_hierarchy.values()
    assert [path for path, _ in modules.values()] == ["", "head"]


@pytest.mark.parametrize("flags", [(), ("--strip",)])
def test_kernel_calls_resolve_to_their_source(flags):
    batch = torch.export.Dim("batch", max=4)
    plan = compile_network(*flags, dynamic_shapes=({0: batch},)).execution_plan[0]
    calls = [instruction.instr_args for instruction in plan.chains[0].instructions]
    names = {
        k: plan.operators[call.op_index].name
        for k, call in enumerate(calls)
        if isinstance(call, KernelCall)
    }
    events = dict(zip(names.values(), inspect_events((k, -1) for k in names), strict=True))
    assert_comes_from_the_tanh(events["aten::tanh"])
    assert events["aten::convolution"].op_types == ["aten.convolution.default"]

    graph = parse_etrecord("m.etrecord").edge_dialect_program.graph_module.graph
    (convolution,) = [node for node in graph.nodes if "convolution" in node.name]
    assert convolution.meta["val"].shape == (4, 4, 4, 4)
    assert convolution.args[0] is next(iter(graph.nodes))
    assert convolution.args[3] == [1, 1]


def test_calls_inside_an_xnnpack_delegate_resolve_to_their_source():
    compile_network("--backend", "xnnpack")
    taper("run", "m.pte", "--etdump", "m.etdump")
    events = Inspector("m.etdump", etrecord="m.etrecord").event_blocks[-1].events
    inner = [event for event in events if event.is_delegated_op]
    (tanh,) = [event for event in inner if event.op_types == ["aten.tanh.default"]]
    assert_comes_from_the_tanh(tanh)
    assert tanh.delegate_backend_name == "XnnpackBackend"


def test_calls_inside_a_vulkan_delegate_resolve_to_their_source():
    program = compile_network("--backend", "vulkan")
    plan = program.execution_plan[0]
    places = {}
    for k, instruction in enumerate(plan.chains[0].instructions):
        if isinstance(instruction.instr_args, DelegateCall):
            stored = plan.delegates[instruction.instr_args.delegate_index].processed
            payload = program.backend_delegate_data[stored.index].data
            for call in flatbuffer_to_vk_graph(extract_vk_flatbuffer(payload)).chain:
                places[call.name] = (k, call.node_id)

    tanh = inspect_events([places["aten.tanh.default"]])[0]
    assert_comes_from_the_tanh(tanh)
    assert tanh.delegate_backend_name == "VulkanBackend"
    # ExecuTorch knows this operator only once the backend is imported, so it appears as its source.
    fused = inspect_events([places["et_vk.conv_with_clamp.default"]])[0]
    assert "aten.conv2d.default" in fused.op_types
    paths = [path for modules in fused.module_hierarchy.values() for path, _ in modules.values()]
    assert paths[:3] == ["", "body", "body.0"]
