"""A failed check marks a node or says why it cannot, in its report, its JSON and its dump."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from executorch import exir
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from harness import Lambda, export, taper, traced
from quantized_cases import with_pt2e
from test_check import check
from torch import nn

X = torch.randn(1, 4, 6, 6, generator=torch.Generator().manual_seed(0))
PARTITIONERS = {"portable": [], "xnnpack": [XnnpackPartitioner], "vulkan": [VulkanPartitioner]}


class Layers(nn.Module):
    """Vulkan has neither kind of convolution, so compilers spell them with several calls."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.grouped, self.line = nn.Conv2d(4, 8, 3, groups=2), nn.Conv1d(8, 64, 3)
        self.linear, self.norm, self.head = nn.Linear(64, 64), nn.LayerNorm(64), nn.Linear(64, 64)

    def forward(self, x):
        x = self.line(self.grouped(x).flatten(2)).relu()
        return self.head(self.norm(self.linear(x[0].T)))


# What the call that reads each parameter is called, by any compiler or backend.
READERS = {
    "grouped.weight": "conv",
    "line.weight": "conv",
    "line.bias": "conv",
    "linear.weight": "mm|linear|FullyConnected",
    "linear.bias": "add|linear|FullyConnected",
    "norm.weight": "layer_norm",
    "head.weight": "mm|linear|FullyConnected",
}


def lower(module, backend, path):
    partitioners = [make() for make in PARTITIONERS[backend]]
    edge = exir.to_edge_transform_and_lower(traced(module, (X,)), partitioner=partitioners)
    Path(path).write_bytes(edge.to_executorch().buffer)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The right one, one for each parameter with one element changed, and two that are far off."""
    folder = tmp_path_factory.mktemp("layers")
    program = traced(Layers(), (X,))
    torch.export.save(program, folder / "right.pt2")
    changes = [(name, name, slice(-2, -1), 0.5) for name in READERS]
    changes += [(f"far.{name}", f"{name}.weight", slice(2000), 0.5) for name in ("linear", "head")]
    for file, name, elements, step in changes:
        values = program.state_dict[name].data.view(-1)
        saved = values.clone()
        values[elements] += step
        torch.export.save(program, folder / f"{file}.pt2")
        values.copy_(saved)
    return folder


def dumped(program, *flags, right=False):
    """The check's report on each method, and what `inspect` makes of its dump."""
    report = check(program, *flags, "--only-given", "--etdump", "m.etdump", right=right)
    shown = json.loads(taper("inspect", program, "--etdump", "m.etdump", "--json").stdout)
    return report["methods"], shown["methods"]


def marked(method):
    return [node for node in method["nodes"] if node.get("first_wrong")]


def blame(program, *flags):
    """The one fault, and the one node that is marked for it."""
    [report], [shown] = dumped(program, *flags)
    [fault], [node] = report["faults"], marked(shown)
    assert not shown["verdict"]["right"]
    assert fault["operator"] in shown["verdict"]["text"]
    assert node["instruction"] == fault["instruction"]
    return fault, node


def excuse(program, *flags):
    """Why no node is marked, which the report, the JSON and the dump must all say."""
    [report], [shown] = dumped(program, *flags)
    assert (report["faults"], marked(shown), shown["verdict"]["right"]) == ([], [], False)
    assert report["advice"] in shown["verdict"]["text"]
    assert report["advice"] in taper("check", program, *flags, status=1).stdout
    return report["advice"]


@pytest.mark.parametrize("compiler", ["taper", "executorch"])
@pytest.mark.parametrize("backend", PARTITIONERS)
def test_one_changed_weight_marks_the_call_that_reads_it(sources, backend, compiler):
    if compiler == "taper":
        taper("compile", sources / "right.pt2", "-o", "m.pte", "--backend", backend)
    else:
        lower(Layers(), backend, "m.pte")
    places = set()
    for name, reader in READERS.items():
        fault, node = blame("m.pte", "--against", sources / f"{name}.pt2")
        layer = name.split(".")[0]
        assert fault["module"] == layer
        assert node["module"] == (layer if compiler == "taper" else "")
        assert re.search(reader, node["operator"], re.IGNORECASE), name
        places |= {node["name"]} if name.endswith("weight") else set()
    assert len(places) == 5

    on_cpu = blame("m.pte", "--against", sources / "head.weight.pt2", "--device", "cpu")[1]
    assert ("inside" in on_cpu) == (backend != "portable")
    for device in ("vulkan", "openvino"):
        flags = ("--against", sources / "head.weight.pt2", "--device", device)
        assert blame("m.pte", *flags)[1]["name"] == on_cpu["name"]


@pytest.mark.parametrize("backend", PARTITIONERS)
def test_a_wrong_device_marks_a_node(sources, backend):
    taper("compile", sources / "right.pt2", "-o", "m.pte", "--backend", backend)
    fault, node = blame("m.pte", "--tolerance", "1e-9")
    assert (fault["kind"], node["module"]) == ("device", "grouped")


def test_a_batch_norm_with_its_own_instruction_is_marked_only_if_it_may_be_at_fault():
    module = nn.Sequential(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4))
    export(module, (X,), "m.pt2")
    for layer, modules in (1, ["0", "1"]), (0, ["0"]):
        module[layer].weight.data.view(-1)[0] += 0.5
        _, [shown] = dumped("m.pt2", "--against", export(module, (X,), "other.pt2"))
        assert [node["module"] for node in marked(shown)] == modules


@pytest.mark.parametrize("backend", PARTITIONERS)
def test_a_dump_says_what_quantizing_cost_each_layer(sources, backend):
    def costs(*flags):
        taper("compile", sources / "right.pt2", "-o", "m.pte", "--backend", backend, *flags)
        _, [shown] = dumped("m.pte", "--against", sources / "right.pt2", right=True)
        assert shown["verdict"]["right"]
        measured = [node for node in shown["nodes"] if "error" in node]
        return {
            layer: max(node["error"] for node in measured if node["module"] == layer)
            for layer in ("linear", "norm", "head")
        }

    fine, coarse = costs("--quantize", "int8"), costs("--quantize", "int4", "--keep", "head")
    assert 1e-3 < fine["head"] < 0.02
    assert 1e-3 < fine["linear"] < 0.02 < coarse["linear"] < 0.15
    assert max(fine["norm"], coarse["norm"]) < 1e-6
    assert coarse["head"] < 5e-4  # The engine may compute it in 16 bits.
    assert blame("m.pte", "--against", sources / "far.linear.pt2")[1]["module"] == "linear"


def test_a_quantized_layer_is_marked_and_not_the_conversion_after_it(sources):
    export(with_pt2e(Layers(), X.shape, is_per_channel=True), (X,), "m.pt2")
    taper("compile", "m.pt2", "-o", "m.pte", "--backend", "xnnpack")
    fault, node = blame("m.pte", "--against", sources / "far.head.pt2")
    assert fault["module"] == "head"
    assert "FullyConnected" in node["operator"]


def test_every_method_goes_into_one_dump(sources):
    for name, second in ("right", "right"), ("m", "head.weight"):
        methods = [f"--method={m}={sources / s}.pt2" for m, s in (("b", second), ("c", "right"))]
        taper("compile", sources / "right.pt2", *methods, "-o", f"{name}.pte")
    _, shown = dumped("m.pte", right=True)
    assert [method["verdict"]["right"] for method in shown] == [True] * 3
    _, shown = dumped("m.pte", "--against", "right.pte")
    assert {
        m["name"]: (m["verdict"]["right"], [n["module"] for n in marked(m)]) for m in shown
    } == {
        "forward": (True, []),
        "b": (False, ["head"]),
        "c": (True, []),
    }


def test_what_has_no_layers_to_go_by_says_so(sources):
    taper("compile", sources / "right.pt2", "-o", "m.pte", "--backend", "openvino")
    assert "cannot be looked into" in excuse("m.pte", "--against", sources / "head.weight.pt2")
    np.save("x.npy", X)
    for expected in Layers()(X) + 1, Layers()(X)[1:]:
        np.save("y.npy", expected.detach())
        flags = (sources / "right.pt2", "-i", "x.npy", "--expect", "y.npy")
        assert "add --against" in excuse(*flags)
    assert "of other inputs or weights" in excuse(*flags, "--against", flags[0])


def test_a_damaged_file_is_wrong_in_its_dump_too(sources):
    taper("compile", sources / "right.pt2", "-o", "m.pte")
    weight = Layers().head.weight.detach().numpy()[0, 0]
    content = Path("m.pte").read_bytes()
    Path("m.pte").write_bytes(content.replace(weight.tobytes(), (weight + 1).tobytes()))
    for against, modules in ((), []), (("--against", sources / "right.pt2"), ["head"]):
        check("m.pte", *against, "--etdump", "m.etdump", right=False)
        flags = ("--etdump", "m.etdump", "--json", "--no-verify")
        [shown] = json.loads(taper("inspect", "m.pte", *flags).stdout)["methods"]
        assert not shown["verdict"]["right"]
        assert shown["verdict"]["text"].startswith("The file is damaged")
        assert [node["module"] for node in marked(shown)] == modules


def against(program, source, **members):
    x = torch.arange(4.0)
    taper("compile", export(Lambda(program, **members), (x,), "bad.pt2"), "-o", "m.pte")
    return "m.pte", "--against", export(Lambda(source, **members), (x,), "m.pt2")


def test_a_call_that_fails_marks_the_node_that_does():
    fault, node = blame(*against(lambda _, x: x[x.long() + 1], lambda _, x: x[x.long()]))
    assert fault["kind"] == "failure"
    assert "index" in node["operator"]


def test_a_value_that_the_program_lacks_marks_where_it_goes_astray():
    flags = against(lambda _, x: x.exp()[:2].sin().tanh(), lambda _, x: x.exp()[:3].cos().tanh())
    assert re.search("slice|sin", blame(*flags)[1]["operator"])


def test_a_state_that_starts_wrong_marks_its_reader():
    def starting_at(value, path):
        total = torch.full((4,), value)
        return export(
            Lambda(lambda m, x: m.total.add_(x).sin(), total=total), (X[0, :, 0, 0],), path
        )

    _, node = blame(starting_at(1.0, "bad.pt2"), "--against", starting_at(2.0, "m.pt2"))
    assert "add" in node["operator"]


def test_a_constant_output_marks_its_copy_or_says_that_it_has_none():
    constants = {"a": torch.ones(3), "b": torch.zeros(3)}
    flags = against(lambda m, x: (x.sin(), m.a), lambda m, x: (x.sin(), m.b), **constants)
    _, [shown] = dumped(*flags)
    assert [node["results"] for node in marked(shown)] == [["float32[3]"]]
    _, [shown] = dumped("bad.pt2", *flags[1:])
    assert marked(shown) == []
    assert "no instruction of the program computes it" in shown["verdict"]["text"]
