"""What `taper inspect` reads from programs, records and dumps, ours and ExecuTorch's."""

import inspect
import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlparse
from zipfile import ZipFile

import pytest
import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools import Inspector
from executorch.devtools.etdump import schema_flatcc as etdump
from executorch.devtools.etdump.serialize import serialize_to_etdump_flatcc
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.exir.schema import KernelCall
from executorch.extension.pybindings.portable_lib import _load_for_executorch
from harness import Lambda, export, failure, taper
from torch import nn

# The files are made once, so one worker takes all of these.
pytestmark = pytest.mark.xdist_group("inspect")

X = torch.randn(1, 3, 8, 8)


class Network(nn.Module):
    def __init__(self, channels=4, activation=torch.tanh):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, channels, 3), nn.ReLU())
        self.head = nn.Linear(channels * 36, 5)
        self.activation = activation

    def forward(self, x):
        hidden = self.body(x).cumsum(3)
        return self.activation(self.head(hidden.flatten(1)))


@dataclass
class Files:
    program: Path
    record: Path
    dump: Path

    @classmethod
    def at(cls, stem):
        return cls(*(stem.with_suffix(suffix) for suffix in (".pte", ".etrecord", ".etdump")))


def made_by_executorch(stem, methods, calls, partitioners=(), **options):
    """`calls` are pairs of a method's name and its inputs."""
    files = Files.at(stem)
    program = exir.to_edge_transform_and_lower(
        methods, partitioner=list(partitioners), generate_etrecord=True, **options
    ).to_executorch()
    files.program.write_bytes(program.buffer)
    program.get_etrecord().save(str(files.record))
    module = _load_for_executorch(str(files.program), enable_etdump=True)
    for name, inputs in calls:
        module.run_method(name, inputs)
    module.write_etdump_result_to_file(str(files.dump))
    return files


def made_by_us(stem, module, *flags, inputs=(X,), **options):
    files = Files.at(stem)
    source = export(module, inputs, stem.with_suffix(".pt2"), **options)
    taper("compile", source, "-o", files.program, "--etrecord", files.record, *flags)
    taper("run", files.program, "--repeat", 3, "--etdump", files.dump, "--device", "cpu")
    return files


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")

    def executorch(name, *partitioners):
        program = torch.export.export(Network().eval(), (X,))
        return made_by_executorch(folder / name, program, [("forward", (X,))] * 3, partitioners)

    return {
        "executorch": executorch("executorch"),
        "xnnpack": executorch("xnnpack", XnnpackPartitioner()),
        "ours": made_by_us(folder / "ours", Network()),
        "vulkan": made_by_us(folder / "vulkan", Network(), "--backend", "vulkan"),
    }


def report(*arguments):
    done = taper("inspect", *arguments, "--json")
    assert done.stderr == ""
    return json.loads(done.stdout)


def methods(*arguments):
    return {method["name"]: method for method in report(*arguments)["methods"]}


def both_views(files):
    return [
        methods(*subject, "--et_dump", files.dump)["forward"]
        for subject in ([files.program], ["--etrecord", files.record])
    ]


def node_of(method, operator):
    (node,) = [node for node in method["nodes"] if re.search(operator, node["operator"])]
    return node


def events_of(dump):
    (block,) = [block for block in Inspector(str(dump)).event_blocks if block.name == "Execute"]
    return block.events


def line_of(text):
    lines, first = inspect.getsourcelines(Network.forward)
    (number,) = [k for k, line in enumerate(lines, first) if text in line]
    return f"test_inspect.py:{number}"


# Programs


def test_a_program_of_executorch_is_listed_instruction_by_instruction(made):
    (plan,) = deserialize_pte_binary(made["executorch"].program.read_bytes()).program.execution_plan
    stored = [
        "{0.name}.{0.overload}".format(plan.operators[instruction.instr_args.op_index])
        for instruction in plan.chains[0].instructions
        if isinstance(instruction.instr_args, KernelCall)
    ]
    method = methods("--program", made["executorch"].program)["forward"]
    assert [node["operator"] for node in method["nodes"] if node["kind"] == "call"] == stored
    convolution, relu = node_of(method, "convolution"), node_of(method, "relu")
    assert convolution["arguments"]["stride"] == "[1, 1]"
    assert (relu["operands"], relu["results"]) == ([convolution["name"]], ["float32[1, 4, 6, 6]"])
    assert [arena["bytes"] for arena in method["arenas"]] == plan.non_const_buffer_sizes[1:]


@pytest.mark.parametrize("name", ["executorch", "xnnpack", "ours", "vulkan"])
def test_edges_lead_from_the_input_to_the_output(made, name):
    for method in both_views(made[name]):
        reached = {node["name"] for node in method["nodes"] if node["kind"] == "input"}
        seen = set()
        for node in method["nodes"]:
            assert {*node["operands"], node.get("inside")} - {None} <= seen
            seen.add(node["name"])
            if reached & set(node["operands"]):
                reached.add(node["name"])
        assert len(seen) == len(method["nodes"])
        assert {"output0", node_of(method, "cumsum")["name"]} <= reached


@pytest.mark.parametrize("name", ["executorch", "xnnpack", "ours", "vulkan"])
def test_tensors_that_live_together_lie_apart(made, name):
    method = both_views(made[name])[0]
    order = {node["name"]: k for k, node in enumerate(method["nodes"])}
    (arena,) = method["arenas"]
    padding = 64 if name == "xnnpack" else 0  # Its kernels read past their tensors.
    assert (
        0 <= arena["bytes"] - padding - max(t["offset"] + t["bytes"] for t in arena["tensors"]) < 16
    )
    for k, a in enumerate(arena["tensors"]):
        for b in arena["tensors"][:k]:
            meet = order[a["from"]] <= order[b["until"]] and order[b["from"]] <= order[a["until"]]
            ends = (t["offset"] + t["bytes"] for t in (a, b))
            assert not meet or min(ends) <= max(a["offset"], b["offset"])


@pytest.mark.parametrize("name", ["executorch", "xnnpack", "ours", "vulkan"])
def test_the_parts_of_a_file_add_up(made, name):
    def check(share):
        assert share["bytes"] >= 0
        assert not share["parts"] or sum(map(check, share["parts"])) == share["bytes"]
        return share["bytes"]

    files = made[name]
    assert check(report(files.program)["file"]) == files.program.stat().st_size
    assert check(report("--etrecord", files.record)["file"]) == files.record.stat().st_size


def test_an_archive_keeps_its_names_and_takes_its_own_dump(made):
    source = made["ours"].program.with_suffix(".pt2")
    taper("run", source, "--etdump", "m.etdump")
    method = methods(source, "--et_dump", "m.etdump")["forward"]
    convolution = node_of(method, "conv2d")
    assert convolution["operands"] == ["x", "body.0.weight", "body.0.bias"]
    assert convolution["module"] == "body.0"
    assert min(convolution["ms"]) > 0
    assert node_of(method, "relu")["kernel"] == convolution["kernel"]


def test_operators_that_taper_cannot_run_are_listed():
    export(Lambda(lambda _, x: torch.linalg.eigvals(x)), (torch.ones(2, 2),), "m.pt2")
    assert node_of(methods("m.pt2")["forward"], "eigvals")["results"] == ["complex64[2]"]


# Times


@pytest.mark.parametrize("name", ["executorch", "ours"])
def test_times_are_those_that_the_inspector_reads(made, name):
    events = events_of(made[name].dump)
    kernels = [e for e in events if e.name == "OPERATOR_CALL"]
    (call,) = [e for e in events if e.name == "Method::execute"]
    for method in both_views(made[name]):
        assert method["call_ms"] == pytest.approx(call.perf_data.raw)
        timed = [node["ms"] for node in method["nodes"] if "ms" in node]
        assert timed == [pytest.approx(event.perf_data.raw) for event in kernels]


@pytest.mark.parametrize("name", ["executorch", "ours", "vulkan"])
def test_a_record_gives_times_their_source_lines(made, name):
    method = both_views(made[name])[1]
    node = node_of(method, "cumsum")
    assert line_of("cumsum") in node["source"]
    assert len(node["ms"]) == 3
    assert min(node["ms"]) > 0
    assert {"body", "body.0", "head"} <= {row["name"] for row in method["by_module"] if row["ms"]}


def test_a_record_fits_its_dump_where_state_starts_as_zeros():
    module = Lambda(lambda m, x: m.total.add_(x.sum()).sin(), total=torch.zeros(300))
    assert max(node_of(both_views(made_by_us(Path("m"), module))[1], "sin")["ms"]) > 0


def lowered_to_xnnpack(stem, module, *inputs):
    program = torch.export.export(module.eval(), inputs)
    return made_by_executorch(Path(stem), program, [("forward", inputs)], [XnnpackPartitioner()])


def test_a_kernel_is_not_put_in_the_delegate_that_ran_its_siblings():
    """Attention is decomposed into calls that share a debug handle, and only some are delegated."""
    attention = Lambda(lambda _, x: nn.functional.scaled_dot_product_attention(x, x, x))
    method = both_views(lowered_to_xnnpack("m", attention, X))[1]
    kernels = [node for node in method["nodes"] if "ms" in node and "aten" in node["operator"]]
    assert node_of(method, "where") in kernels
    assert not [node["name"] for node in kernels if "inside" in node]
    assert all(".py:" in node["source"] for node in method["nodes"] if "ms" in node)


def test_the_map_of_executorchs_vulkan_backend_is_not_believed(made):
    """Its vulkan_graph_builder.py puts the places of nodes where their debug handles belong."""
    files = made["vulkan"]
    with ZipFile(files.record) as ours, ZipFile("m.etrecord", "w") as shifted:
        for name in ours.namelist():
            text = ours.read(name).decode()
            if name == "delegate_map":
                text = re.sub(r"\[(\d+)\]", lambda found: f"[{int(found[1]) + 1}]", text)
            shifted.writestr(name, text)
    nodes = methods("--etrecord", "m.etrecord", "--et_dump", files.dump)["forward"]["nodes"]
    timed = [node for node in nodes if "ms" in node and "inside" in node]
    assert all("event" in node["metadata"] for node in timed)
    assert timed[0]["operator"] == "conv_with_clamp"


def test_shaders_on_the_clock_of_a_gpu_are_not_counted_twice(made):
    """The events are those of ExecuTorch's VulkanBackend.cpp, which the wheel is built without."""
    shader = '{"kernel_name": "conv2d_float", "dispatch_id": 0}'
    second = 10**9
    spans = [
        (None, "ETVK_COPY_INPUTS", second + 100, second + 200),
        (None, "ETVK_COMPUTE_GRAPH_EXECUTE", second + 200, second + 900),
        (None, shader, 0, 600),
        (None, "ETVK_EXECUTE", second + 50, second + 950),
        ("DELEGATE_CALL", "", second, second + 1000),
        ("Method::execute", "", second, second + 1000),
    ]
    events = [
        etdump.Event(etdump.ProfileEvent(name, 0, 0, -1, inner, None, start, end), None, None)
        for name, inner, start, end in spans
    ]
    dump = etdump.ETDumpFlatCC(0, [etdump.RunData("Execute", -1, [], events)])
    Path("m.etdump").write_bytes(serialize_to_etdump_flatcc(dump))
    export(nn.Conv2d(3, 4, 3), (X,), "m.pt2")
    taper("compile", "m.pt2", "-o", "m.pte", "--backend", "vulkan")
    rows = methods("m.pte", "--et_dump", "m.etdump")["forward"]["by_operator"]
    assert {row["name"]: round(row["ms"] * 1e6) for row in rows if row["ms"]} == {
        "conv2d_float": 600,
        "ETVK_COPY_INPUTS": 100,
        "ETVK_COMPUTE_GRAPH_EXECUTE": 100,
        "ETVK_EXECUTE": 100,
        "VulkanBackend": 100,
    }


def test_each_run_of_executorch_finds_its_method_and_dumps_add_up(tmp_path):
    programs = {
        name: torch.export.export(Lambda(lambda _, x, f=f: f(x)), (X,))
        for name, f in [("forward", torch.sin), ("other", torch.cos), ("idle", torch.exp)]
    }
    calls = [("other", (X,)), ("limit", ()), *[("forward", (X,))] * 2]
    files = made_by_executorch(tmp_path / "m", programs, calls, constant_methods={"limit": 8})
    for subject in ([files.program], ["--etrecord", files.record]):
        found = methods(*subject, "--et_dump", files.dump, "--et_dump", files.dump)
        runs = Counter({name: len(method["call_ms"]) for name, method in found.items()})
        assert +runs == {"forward": 4, "other": 2}
        assert "idle" in runs


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = nn.Buffer(torch.zeros(3))

    def forward(self, x):
        self.total.add_(torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)).view(-1, 3).sum(0))
        return self.total * 2


def test_branches_sizes_and_state_do_not_make_a_dump_foreign(tmp_path):
    x = torch.ones(4, 3)
    shapes = ({0: torch.export.Dim("n", max=8)},)
    program = torch.export.export(Stateful(), (x,), dynamic_shapes=shapes)
    executorch = made_by_executorch(
        tmp_path / "executorch", program, [("forward", (x,)), ("forward", (-x,))]
    )
    on_program, _ = both_views(executorch)
    assert [len(node_of(on_program, op)["ms"]) for op in ("sin", "cos", "mul.out")] == [1, 1, 2]

    ours = made_by_us(tmp_path / "ours", Stateful(), inputs=(x,), dynamic_shapes=shapes)
    taper("run", executorch.program, "--etdump", executorch.dump)
    for files in (ours, executorch):
        assert all(view["call_ms"] for view in both_views(files))
    taper("run", "ours.pt2", "--etdump", "source.etdump")
    assert max(node_of(methods("ours.pt2", "--et_dump", "source.etdump")["forward"], "sin")["ms"])


def test_a_view_whose_size_varies_does_not_make_a_dump_foreign():
    module = Lambda(lambda _, x: x.sin().flatten().cumsum(0).unsqueeze(1).cos())
    shapes = (({0: torch.export.Dim("n", max=8)},),)
    files = made_by_us(Path("m"), module, inputs=(torch.ones(4, 3),), dynamic_shapes=shapes)
    on_program, on_record = both_views(files)
    assert "executorch_prim::et_view.default" in {node["operator"] for node in on_program["nodes"]}
    assert node_of(on_record, "cumsum")["ms"] == node_of(on_program, "cumsum")["ms"]


def test_the_dump_of_a_check_marks_the_first_wrong_node():
    network = Network()
    export(network, (X,), "right.pt2")
    with torch.no_grad():
        network.head.weight[0] += 1
    files = made_by_us(Path("wrong"), network)
    taper("check", files.program, "--against", "right.pt2", "--etdump", files.dump, status=1)
    for method in both_views(files):
        (wrong,) = [node for node in method["nodes"] if node.get("first_wrong")]
        assert (wrong["module"], wrong["error"] > 0.01) == ("head", True)
        assert node_of(method, "tanh")["error"] < 1e-5


# Mistakes


def test_a_dump_from_another_program_is_reported(made):
    def assert_foreign(files, dump):
        for subject in ([files.program], ["--etrecord", files.record]):
            message = failure("inspect", *subject, "--et_dump", dump)
            assert f"{dump}: it is from another program" in message
        return message

    for name, other in [("executorch", "xnnpack"), ("xnnpack", "executorch"), ("ours", "vulkan")]:
        assert_foreign(made[name], made[other].dump)
    sine = made_by_us(Path("sine"), Network(activation=torch.sin))
    assert re.search("is sin.out .* but .* is aten.tanh", assert_foreign(made["ours"], sine.dump))
    for name, flags in [("ours", []), ("vulkan", ["--backend", "vulkan"])]:
        wider = made_by_us(Path("wider"), Network(channels=8), *flags)
        assert "float32[1, 8, 6, 6]" in assert_foreign(made[name], wider.dump)
    assert not list(Path().glob("*.html"))


def test_a_file_of_the_wrong_kind_is_named(made):
    files = made["ours"]
    Path("cut").write_bytes(files.dump.read_bytes()[:200])
    assert "ETRecord" in failure("inspect", files.record)
    assert "ETDump" in failure("inspect", files.dump)
    assert "not an ETRecord" in failure("inspect", "--etrecord", files.program)
    assert "not an ETDump" in failure("inspect", files.program, "--et_dump", files.record)
    assert "cut: it is truncated" in failure("inspect", files.program, "--et_dump", "cut")


@pytest.mark.parametrize(
    "arguments",
    [[], ["--et_dump", "d"], ["a", "--program", "b"], ["a", "--etrecord", "b"], ["a", "b"]],
)
def test_it_takes_exactly_one_program_or_record(arguments):
    assert "taper inspect --help" in taper("inspect", *arguments, status=2).stderr


def test_the_page_is_named_after_the_run(made):
    def page(*flags):
        url = urlparse(taper("inspect", made["ours"].program, *flags).stdout.strip())
        path = Path(unquote(url.path))
        assert (url.scheme, path.parent, path.is_file()) == ("file", Path.cwd(), True)
        return path.name

    assert re.fullmatch(r"ours_\d{4}(.\d\d){5}\.html", page())
    assert page("--run_name", "try #2: é/../50%?") == "try #2: é_.._50%?.html"
    assert page("--run_name", "a", "--html", "b.html") == "b.html"


def test_a_page_replaces_no_input(made):
    content = made["ours"].program.read_bytes()
    Path("m.html").write_bytes(content)
    for flags in (["--html", "./m.html"], ["--run_name", "m"]):
        assert f"give {flags[0]} another name" in failure("inspect", "m.html", *flags)
    assert Path("m.html").read_bytes() == content
