"""Every backend's program shows the same things: calls, sources, weights, branches and sizes."""

import json
import re
from pathlib import Path

import pytest
import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from harness import Lambda, export, taper
from torch import nn

pytestmark = pytest.mark.xdist_group("listing")

BACKENDS = ["portable", "xnnpack", "vulkan", "openvino"]
ROWS = ({0: torch.export.Dim("n", min=3, max=32)},)


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(6, 6)
        self.offset = nn.Parameter(torch.randn(6))
        self.total = nn.Buffer(torch.zeros(100, 6))

    def forward(self, x):
        hidden = self.query(x) * self.offset
        chosen = torch.cond(x.sum() > 0, torch.tanh, torch.sigmoid, (hidden,))
        self.total.add_(chosen.sum(0))
        return chosen + self.total[0]


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    """The source, each backend's program, and ExecuTorch's."""
    folder = tmp_path_factory.mktemp("gated")
    module = Gated().requires_grad_(False)
    files = {"pt2": export(module, (torch.ones(4, 6),), folder / "m.pt2", dynamic_shapes=ROWS)}
    for backend in BACKENDS:
        files[backend] = folder / f"{backend}.pte"
        taper("compile", files["pt2"], "-o", files[backend], "--backend", backend)
    files["executorch"] = folder / "executorch.pte"
    files["executorch"].write_bytes(lowered(torch.export.load(files["pt2"])).buffer)
    return files


def lowered(program, **options):
    edge = exir.to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()], **options)
    return edge.to_executorch()


class Listed:
    def __init__(self, *arguments):
        report = json.loads(taper("inspect", *arguments, "--json").stdout)
        self.method = report["methods"][0]
        self.nodes = {node["name"]: node for node in self.method["nodes"]}
        self.parts = {part["name"]: part for part in report["file"]["parts"]}

    def of_kind(self, kind):
        return [node for node in self.nodes.values() if node["kind"] == kind]

    def calling(self, operator):
        return [n for n in self.nodes.values() if re.search(operator, n["operator"], re.IGNORECASE)]

    def holders(self, node):
        """Innermost first."""
        holder = self.nodes.get(node.get("inside"))
        return [holder, *self.holders(holder)] if holder else []

    def labels(self, node):
        return [holder["operator"] for holder in self.holders(node) if holder["kind"] == "body"]

    def writers(self, state):
        return [node for node in self.nodes.values() if state in node.get("writes", [])]


LINEAR = "linear|::mm|fullyconnected|matmul"


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_layer_has_its_source_and_its_weights_their_names(gated, backend):
    listed = Listed(gated[backend])
    (layer,) = listed.calling(LINEAR)
    assert [each["kind"] for each in listed.holders(layer)] == ["delegate"] * (
        backend != "portable"
    )
    assert layer["module"] == "query"
    assert "hidden = self.query(x) * self.offset" in layer["source"]
    assert "query.weight" in layer["operands"]
    weights = {"query.weight", "query.bias", "offset"}
    assert weights <= {node["name"] for node in listed.of_kind("constant")}
    if backend != "openvino":  # Its payload holds them.
        assert weights <= {part["name"] for part in listed.parts["constants"]["parts"]}
    assert "delegates' data" not in listed.parts


@pytest.mark.parametrize("name", ["pt2", *BACKENDS, "executorch"])
def test_a_branch_holds_its_two_sides(gated, name):
    listed = Listed(gated[name])
    (branch,) = listed.calling("cond$")
    bodies = [node for node in listed.of_kind("body") if node["inside"] == branch["name"]]
    assert [body["operator"] for body in bodies] == ["if true", "if false"]
    places = [listed.labels(*listed.calling(each)) for each in (LINEAR, "tanh", "sigmoid")]
    assert places == [[], ["if true"], ["if false"]]


@pytest.mark.parametrize("name", ["pt2", *BACKENDS, "executorch"])
def test_a_state_has_its_writer(gated, name):
    listed = Listed(gated[name])
    (state,) = [node for node in listed.of_kind("state") if node["results"] == ["float32[100, 6]"]]
    (writer,) = [node for node in listed.writers(state["name"]) if not listed.labels(node)]
    assert name == "executorch" or "self.total.add_" in writer["source"]
    if name in BACKENDS:
        assert [listed.labels(node) for node in listed.writers("total")] == [["first call"], []]


@pytest.mark.parametrize("name", ["pt2", *BACKENDS])
def test_only_the_size_that_varies_is_a_symbol(gated, name):
    listed = Listed(gated[name])
    (symbol,) = listed.method["symbols"]
    assert (symbol["min"], symbol["max"]) == (3, 32)
    for node in (listed.nodes["x"], *listed.calling(LINEAR), listed.nodes["output0"]):
        assert node["results"] == [f"float32[{symbol['name']}, 6]"]
    assert "≤" not in json.dumps(listed.method, ensure_ascii=False)


def test_the_bounds_inside_executorchs_payload_follow_from_its_inputs(gated):
    """The sizes that it stores there are not bounds."""
    listed = Listed(gated["executorch"])
    (layer,) = listed.calling(LINEAR)
    assert layer["results"] == listed.nodes["input0"]["results"] == ["float32[≤32, ≤6]"]
    assert f"{layer['name']}.weight" in {p["name"] for p in listed.parts["constants"]["parts"]}


def test_a_stripped_program_names_no_weight(gated):
    taper("compile", gated["pt2"], "-o", "m.pte", "--backend", "xnnpack", "--strip")
    assert b"query" not in Path("m.pte").read_bytes()
    assert Listed("m.pte").calling(LINEAR)[0]["results"] == ["float32[≤32, ≤6]"]


def test_a_delegate_opens_without_its_file_of_weights(gated):
    taper("compile", gated["pt2"], "-o", "m.pte", "--backend", "xnnpack", "--weights-out", "m.ptd")
    assert "query.weight" in Listed("m.pte").calling(LINEAR)[0]["operands"]


def test_a_loop_holds_its_body():
    def count(_, x):
        return torch.while_loop(lambda y: y.sum() < 100, lambda y: (y.exp(),), (x,))[0].sin()

    taper("compile", export(Lambda(count), (torch.ones(2),), "m.pt2"), "-o", "m.pte")
    for listed in (Listed("m.pt2"), Listed("m.pte")):
        (exp,), (sin,) = listed.calling("exp"), listed.calling(r"\bsin")
        assert (listed.labels(exp), listed.labels(sin)) == (["body"], [])
        assert listed.holders(exp)[-1]["operator"].endswith("while_loop")


@pytest.mark.parametrize("backend", ["portable", "xnnpack", "vulkan"])
def test_folded_and_quantized_weights_keep_their_names(backend):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(256, 64))
    for tensor in (module[1].weight, module[1].bias, module[1].running_mean):
        nn.init.normal_(tensor)
    export(module, (torch.ones(1, 3, 10, 10),), "m.pt2")
    taper("compile", "m.pt2", "-o", "m.pte", "--backend", backend, "--quantize", "int8")
    taper("compile", "m.pte", "-o", "again.pte")
    for listed in (Listed("m.pte"), Listed("again.pte")):
        types = {node["name"]: node["results"][0] for node in listed.of_kind("constant")}
        assert {"0.weight_folded", "0.bias_folded", "3.weight_scales", "3.bias"} <= set(types)
        assert types["3.weight"].startswith("int8[")


def test_a_constant_takes_no_name_that_is_not_its_own():
    """Equal weights share their bytes, and the tiny ones a node too."""
    layers = {name: nn.PReLU() for name in "ab"} | {name: nn.LayerNorm(32) for name in "cd"}
    module = Lambda(
        lambda m, x: m.d(m.c(m.b(m.a(x + m.table[:2])))), table=torch.randn(5, 32), **layers
    )
    taper("compile", export(module, (torch.ones(2, 32),), "m.pt2"), "-o", "m.pte")
    taper("compile", "m.pte", "-o", "again.pte")
    assert {"c.weight", "d.weight"} <= set(Listed("m.pte").nodes)
    for listed in (Listed("m.pte"), Listed("again.pte")):
        assert listed.nodes["table_slice"]["results"] == ["float32[2, 32]"]
        for call in listed.of_kind("call"):
            owners = {name[0] for name in call["operands"] if name.endswith(".weight")}
            assert owners <= {call.get("module")}


def test_a_dump_of_executorchs_xnnpack_program_finds_its_lines_in_the_record():
    """Two transposes have one debug handle, and the linear layers are on parallel branches."""
    layers = {"stem": nn.Conv2d(3, 4, 3), "left": nn.Linear(6, 5), "right": nn.Linear(6, 5)}
    module = Lambda(lambda m, x: m.left(y := m.stem(x)) * m.right(y), **layers)
    program = torch.export.export(module.eval(), (torch.ones(1, 3, 8, 8),))
    made = lowered(program, generate_etrecord=True)
    Path("m.pte").write_bytes(made.buffer)
    made.get_etrecord().save("m.etrecord")
    taper("run", "m.pte", "--etdump", "m.etdump")
    calls = Listed("m.pte", "--etdump", "m.etdump").calling("xnnpack[.]")
    assert len({call["debug_handle"] for call in calls}) == len(calls) > len(layers)
    recorded = Listed("--etrecord", "m.etrecord", "--etdump", "m.etdump")
    timed = [node for node in recorded.calling("convolution|linear") if max(node["ms"]) > 0]
    assert [node["module"] for node in timed] == list(layers)
