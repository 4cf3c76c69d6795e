"""Each layer has one time, in the profile and in every view of a dump, and the times add up."""

import json
import re
import resource
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
import torch
from executorch import exir
from executorch.backends.openvino.partitioner import OpenvinoPartitioner
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.backends.vulkan.patterns import fusable_patterns
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.devtools import BundledProgram, Inspector
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import (
    serialize_from_bundled_program_to_flatbuffer,
)
from executorch.devtools.etdump.serialize import (
    deserialize_from_etdump_flatcc,
    serialize_to_etdump_flatcc,
)
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.extension.pybindings.portable_lib import _load_for_executorch
from flatbuffers import encode, packer, table
from harness import Lambda, export, failure, save_calls, taper
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

# The files are made once, so one worker takes all of these.
pytestmark = pytest.mark.xdist_group("times")

X = torch.randn(1, 8, 16)
PARTITIONERS = {
    "portable": list,
    "xnnpack": lambda: [XnnpackPartitioner()],
    "vulkan": lambda: [VulkanPartitioner()],
    "openvino": lambda: [OpenvinoPartitioner([CompileSpec("device", b"CPU")])],
}
LINEAR = ["query", "key", "value", "up", "down"]


class Encoder(nn.Module):
    """A layer of MiniLM, in small."""

    def __init__(self):
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(16, 16) for _ in range(3))
        self.norm, self.up, self.down = nn.LayerNorm(16), nn.Linear(16, 64), nn.Linear(64, 16)

    def forward(self, x):
        scores = self.query(x) @ self.key(x).mT
        x = self.norm(x + scores.softmax(-1) @ self.value(x))
        return self.down(self.up(x).tanh())


def lower(program, backend):
    with pytest.MonkeyPatch.context() as patch:
        # Vulkan's partitioner would spend seconds on exporting these patterns.
        for name in ("export_llama_rope", "hf_rope"):
            patch.delitem(fusable_patterns, name)
        return exir.to_edge_transform_and_lower(
            program, partitioner=PARTITIONERS[backend](), generate_etrecord=True
        ).to_executorch()


def compile_with(compiler, backend, source, program):
    """The record is beside the program."""
    record = program.with_suffix(".etrecord")
    if compiler == "taper":
        taper("compile", source, "--backend", backend, "-o", program, "--etrecord", record)
    else:
        lowered = lower(torch.export.load(source), backend)
        program.write_bytes(lowered.buffer)
        lowered.get_etrecord().save(str(record))
    return program


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return export(Encoder(), (X,), tmp_path_factory.mktemp("encoder") / "encoder.pt2")


@pytest.fixture(scope="module")
def compiled(encoder):
    @cache
    def make(compiler, backend):
        program = encoder.with_name(f"{compiler}_{backend}.pte")
        return compile_with(compiler, backend, encoder, program)

    return make


def record_of(program):
    return ["--etrecord", program.with_suffix(".etrecord")]


def profiled(program, *flags, repeat=20, dump="m.etdump"):
    done = taper(
        "run", program, "--profile", "--json", "--repeat", repeat, "--etdump", dump, *flags
    )
    return json.loads(done.stdout)


def run_on_executorch(program, *calls):
    module = _load_for_executorch(str(program), enable_etdump=True)
    for inputs in calls:
        module.run_method("forward", inputs)
    module.write_etdump_result_to_file("m.etdump")


def inspected(*arguments, dump="m.etdump"):
    done = taper("inspect", *arguments, "--etdump", dump, "--json")
    assert done.stderr == ""
    return json.loads(done.stdout)["methods"][0]


def tensorboard_cards(*arguments):
    taper("inspect", *arguments, "--tensorboard", "logs", "--run_name", "run")
    nodes = EventAccumulator("logs/run").Reload().Graph().node
    return {node.name: {key: text.s.decode() for key, text in node.attr.items()} for node in nodes}


def recorded_calls():
    """The events of each, by ExecuTorch's reader."""
    runs = deserialize_from_etdump_flatcc(Path("m.etdump").read_bytes()).run_data
    calls = [[each.profile_event for each in run.events if each.profile_event] for run in runs]
    return [events for events in calls if any(e.name == "Method::execute" for e in events)]


def milliseconds(events):
    return sum(event.end_time - event.start_time for event in events) / 1e6


def same(times):
    """To a fraction of a clock tick."""
    return pytest.approx(times, rel=1e-9, abs=1e-9)


def total(nodes):
    return sum(node.get("typical_ms", 0) for node in nodes)


def by_call(items, key):
    times = Counter()
    for item in items:
        times[item.get("instruction"), item.get("debug_handle")] += item.get(key, 0)
    return {call: time for call, time in times.items() if time > 1e-9}


def layers_of(profile):
    return [row for row in profile["profile"] if row["engine"]]


def assert_adds_up(method, profile):
    """No kernel's time is lost, be it into what passes between nodes."""
    assert method["typical_ms"] == same(profile["profile_ms"])
    assert total(method["nodes"]) == same(sum(row["ms"] for row in layers_of(profile)))
    assert total(method["nodes"]) + method["between_nodes_ms"] == same(method["typical_ms"])
    assert sum(row["ms"] for row in method["by_operator"]) == same(total(method["nodes"]))


def assert_same_layers(method, profile):
    assert_adds_up(method, profile)
    assert by_call(method["nodes"], "typical_ms") == same(by_call(layers_of(profile), "ms"))
    # What OpenVINO adds to a payload of ours has rows in the profile, and is the delegate's own.
    if not any(node.get("engine") for node in method["nodes"] if node["kind"] == "delegate"):
        slowest = max(node.get("typical_ms", 0) for node in method["nodes"])
        assert slowest == same(layers_of(profile)[0]["ms"])


# The times add up

DEVICES = ["cpu", "reference", "vulkan", "openvino"]


@pytest.mark.parametrize("device", DEVICES)
def test_an_archive(encoder, device):
    profile = profiled(encoder, "--device", device)
    assert_same_layers(inspected(encoder), profile)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("backend", PARTITIONERS)
@pytest.mark.parametrize("compiler", ["taper", "executorch"])
def test_a_program_and_its_record(compiled, compiler, backend, device):
    program = compiled(compiler, backend)
    profile = profiled(program, "--device", device, repeat=7)
    on_program, on_record = inspected(program), inspected(*record_of(program))
    assert_same_layers(on_program, profile)
    assert_adds_up(on_record, profile)
    if compiler == "taper":
        assert by_call(on_record["nodes"], "typical_ms") == same(
            by_call(on_program["nodes"], "typical_ms")
        )


# ExecuTorch's wheel is built without Vulkan. test_inspect.py has a dump like that backend's.
@pytest.mark.parametrize("backend", ["portable", "xnnpack", "openvino"])
@pytest.mark.parametrize("compiler", ["taper", "executorch"])
def test_a_dump_of_executorchs_runtime(compiled, compiler, backend):
    program = compiled(compiler, backend)
    run_on_executorch(program, *[(X,)] * 4)
    calls = sorted(recorded_calls(), key=lambda events: milliseconds(events[-1:]))[1:3]
    events = [event for call in calls for event in call]
    whole = milliseconds(e for e in events if e.name == "Method::execute") / 2
    in_instructions = milliseconds(e for e in events if (e.name or "").endswith("_CALL")) / 2
    for subject in ([program], record_of(program)):
        method = inspected(*subject)
        assert (method["typical_ms"], total(method["nodes"])) == same((whole, in_instructions))
        assert method["between_nodes_ms"] == same(whole - in_instructions)


@pytest.mark.parametrize("compiler", ["taper", "executorch"])
def test_linear_layers_in_xnnpack_have_the_share_that_the_profile_gives_them(compiled, compiler):
    program = compiled(compiler, "xnnpack")
    profile, method = profiled(program), inspected(program)
    rows = [row for row in profile["profile"] if re.search("linear|FullyConn", row["operator"])]
    nodes = [node for node in method["nodes"] if "FullyConnected" in node["operator"]]
    assert len(rows) == len(nodes) == len(LINEAR)
    assert min(node["typical_ms"] for node in nodes) > 0
    assert total(nodes) / method["typical_ms"] == same(
        sum(row["ms"] for row in rows) / profile["profile_ms"]
    )


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_executorchs_inspector_finds_the_time_of_a_delegate(compiled, device):
    program = compiled("taper", "xnnpack")
    profile = profiled(program, "--device", device, repeat=2)
    events = Inspector("m.etdump", etrecord=str(record_of(program)[1])).event_blocks[-1].events
    delegates = [event.perf_data.avg for event in events if event.name == "DELEGATE_CALL"]
    inside = [row["ms"] for row in profile["profile"] if "debug_handle" in row]
    assert sum(delegates) == same(sum(inside))
    assert min(delegates) > 0
    host = [event for event in events if event.name.startswith("host: ")]
    assert [event.stack_traces for event in host] == [{}] * (3 if device == "vulkan" else 0)


class Recurrent(nn.Module):
    """It has state, a size that varies, a branch and a loop."""

    def __init__(self):
        super().__init__()
        self.total = nn.Buffer(torch.zeros(3))

    def forward(self, x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)).sum(0)
        start = (torch.zeros(()), y)
        _, y = torch.while_loop(lambda k, _: k < 4, lambda k, y: (k + 1, y.tanh()), start)
        return self.total.add_(y) * 2


@pytest.fixture(scope="module")
def recurrent(tmp_path_factory):
    source = tmp_path_factory.mktemp("recurrent") / "m.pt2"
    sizes = ({0: torch.export.Dim("n", min=2, max=8)},)
    export(Recurrent(), (torch.ones(4, 3),), source, dynamic_shapes=sizes)
    compile_with("taper", "portable", source, source.with_suffix(".pte"))
    return source


@pytest.mark.parametrize("suffix", [".pt2", ".pte"])
def test_passes_of_calls_that_differ_in_size_and_in_the_branch_that_they_take(recurrent, suffix):
    program = recurrent.with_suffix(suffix)
    calls = save_calls([(torch.ones(8, 3),), (-torch.ones(2, 3),), (torch.ones(5, 3),)], Path())
    profile, method = profiled(program, "-i", *calls), inspected(program)
    assert_same_layers(method, profile)
    runs = {
        op: [len(node["ms"]) for node in method["nodes"] if re.search(op, node["operator"])]
        for op in ["sin", "cos", "tanh"]
    }
    assert runs == {"sin": [40], "cos": [20], "tanh": [60]}
    if suffix == ".pte":
        assert_adds_up(inspected(*record_of(program)), profile)


def test_each_view_shows_sizes_writers_and_bodies(recurrent):
    program = recurrent.with_suffix(".pte")
    method = json.loads(taper("inspect", program, "--json").stdout)["methods"][0]
    [symbol] = method["symbols"]
    assert symbol["max"] == 8
    [state] = [node["name"] for node in method["nodes"] if node["kind"] == "state"]
    writer = next(node["name"] for node in method["nodes"] if node.get("writes") == [state])
    [body] = [node["name"] for node in method["nodes"] if node["operator"] == "if false"]

    script = f"node {state}\nnode {writer}\nnode {body}\n"
    shown = taper("inspect", program, "--terminal_mode", input=script).stdout
    overview, of_state, of_writer, of_body = re.split(r"^\S.*> node .*$", shown, flags=re.M)
    assert f"{symbol['min']} ≤ {symbol['name']} ≤ 8" in overview
    assert writer in of_state.partition("Written by")[2]
    assert state in of_writer.partition("Writes")[2]
    assert re.search("label +if false.*Holds.*cos", of_body, re.DOTALL)

    cards = tensorboard_cards(program)
    assert cards["x"]["sizes"].endswith(f"{symbol['name']} <= 8")
    assert [card["writes"] for name, card in cards.items() if name.endswith(writer)] == [state]
    assert any(re.search(f"/{body}/.*cos", name) for name in cards)


def test_a_check_gives_its_verdict_and_times_only_where_no_run_does(compiled):
    program = compiled("taper", "portable")
    profile = profiled(program, repeat=2)
    other = export(Encoder(), (X,), "other.pt2")
    taper("check", program, "--against", other, "--etdump", "check.etdump", status=1)
    assert inspected(program, dump="check.etdump")["typical_ms"] > 0

    method = inspected(program, "--etdump", "check.etdump")
    assert_same_layers(method, profile)
    assert len(method["call_ms"]) == 2
    assert method["verdict"]["right"] is False
    wrong = [node["name"] for node in method["nodes"] if node.get("first_wrong")]
    overview = taper("inspect", program, "--etdump", "check.etdump", "--terminal_mode", input="")
    assert re.search(rf"\ncheck +wrong: .*First wrong\n.* {wrong[0]} ", overview.stdout, re.DOTALL)


def test_a_method_that_finished_no_call_still_has_its_verdict(encoder):
    def lookup(offset, path):
        module = Lambda(lambda m, ids: m.table(ids + offset), table=nn.Embedding(4, 2))
        return export(module, (torch.tensor([1]),), path)

    taper("compile", encoder, "--method", f"lookup={lookup(9, 'wrong.pt2')}", "-o", "m.pte")
    taper("run", "m.pte", "--etdump", "m.etdump")
    flags = ["-m", "lookup", "--against", lookup(1, "right.pt2"), "--etdump", "check.etdump"]
    taper("check", "m.pte", *flags, status=1)

    arguments = ["m.pte", "--etdump", "m.etdump", "--etdump", "check.etdump"]
    ran, failed = json.loads(taper("inspect", *arguments, "--json").stdout)["methods"]
    assert ("verdict" in ran, len(ran["call_ms"])) == (False, 5)
    assert (failed["verdict"]["right"], failed["call_ms"]) == (False, [])
    overview = taper("inspect", *arguments, "--terminal_mode", input="").stdout
    assert re.search(r"\ngraph +lookup: .*\ncheck +wrong: ", overview, re.DOTALL)
    assert tensorboard_cards(*arguments)["lookup/output0"]["check"].startswith("wrong: ")


@pytest.mark.parametrize("flags", [[], ["--quantize", "int8"], ["--backend", "xnnpack"]])
def test_layers_that_run_in_one_kernel_share_its_time(encoder, flags):
    taper("compile", encoder, "-o", "m.pte", *flags)
    rows = {row["module"]: row for row in layers_of(profiled("m.pte")) if row["flops"]}
    for row in (rows[name] for name in LINEAR[:3]):
        assert (row["operator"], row["flops"]) == ("aten.linear.default", 2 * 8 * 16 * 16)
        assert row["shapes"] == "[8,16] [16,16] → [8,16]"
        assert row["ms"] == pytest.approx(rows["query"]["ms"], abs=1e-5)
    assert rows[""]["kernel"].startswith("attention")


def test_layers_on_one_input_share_the_time_of_rounding_it():
    layers = {"wide": nn.Linear(256, 512), "narrow": nn.Linear(256, 256)}
    export(Lambda(lambda m, x: (m.wide(x), m.narrow(x)), **layers), (torch.randn(8, 256),), "m.pt2")
    taper("compile", "m.pt2", "--quantize", "int8", "-o", "m.pte")
    wide, narrow = layers_of(profiled("m.pte"))
    assert [(row["module"], row["node"]) for row in (wide, narrow)] == [
        (name, "linear") for name in layers
    ]
    assert wide["kernel"].split(" + ")[:-1] == narrow["kernel"].split(" + ")[:-1]
    assert wide["ms"] == pytest.approx(2 * narrow["ms"], abs=1e-5)


def test_processor_time_leaves_out_resetting_the_state():
    module = Lambda(lambda m, x: m.table[:4].add_(x) * 2, table=torch.ones(1 << 21))
    export(module, (torch.ones(4),), "m.pt2")
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    report = json.loads(taper("run", "m.pt2", "--repeat", 200, "--threads", 1, "--json").stdout)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    # Nearly all of the process's time is spent on copying the table.
    process_ms = 1e3 * (sum(after[:2]) - sum(before[:2]))
    assert report["min_ms"] / 2 < report["cpu_ms"] < process_ms / report["passes"] / 4


# XNNPACK's own events


def kernel_times(pattern):
    [events] = recorded_calls()
    return [milliseconds([e]) for e in events if re.match(pattern, e.delegate_debug_id_str or "")]


@pytest.mark.parametrize("compiler", ["taper", "executorch"])
def test_xnnpacks_kernels_give_their_times_to_the_calls_that_they_ran(compiled, compiler):
    program = compiled(compiler, "xnnpack")
    run_on_executorch(program, (X,))
    for subject in [[program]] + [record_of(program)] * (compiler == "taper"):
        nodes = inspected(*subject)["nodes"]
        assert [node["name"] for node in nodes if "event" in node["metadata"]] == []
        for kernel in ("Fully Connected", "Batch Matrix", "Softmax", "Add", "TanH"):
            ran = [node for node in nodes if node.get("kernel", "").startswith(kernel)]
            assert [node["typical_ms"] for node in ran] == same(kernel_times(kernel))
            assert ran
            if compiler == "taper" and kernel == "Fully Connected":
                assert sorted(node["module"] for node in ran) == sorted(LINEAR)


class Fork(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 3, padding=1)

    def forward(self, x):
        left = self.left(x)
        return left * self.right(x)


def test_in_executorchs_record_a_kernel_gets_as_much_of_a_source_as_its_order_proves():
    image = torch.randn(1, 3, 8, 8)
    forked = export(nn.Sequential(nn.Conv2d(3, 4, 3), Fork(), nn.Linear(6, 2)), (image,), "a.pt2")
    program = compile_with("executorch", "xnnpack", forked, Path("a.pte"))
    run_on_executorch(program, (image,))
    nodes = inspected(*record_of(program))["nodes"]
    certain = [node for node in nodes if re.match("Convolution|Fully", node.get("kernel", ""))]
    assert [(node["module"], ".py:" in node["source"]) for node in certain] == [
        ("0", True),
        ("2", True),
    ]
    times = kernel_times("Convolution|Fully")
    assert [node["typical_ms"] for node in certain] == same([times[0], times[3]])
    parallel = [node for node in nodes if re.match("Convolution|Fully", node["operator"])]
    assert [(n["module"], ".py:" in n["source"], n["operands"]) for n in parallel] == [
        ("1", False, [])
    ] * 2

    # Both programs are a single delegate.
    plain = export(nn.Conv2d(3, 4, 3), (image,), "b.pt2")
    other = compile_with("taper", "xnnpack", plain, Path("b.pte"))
    for subject in ([other], record_of(other)):
        done = taper("inspect", *subject, "--etdump", "m.etdump", "--json")
        assert re.search("may be from another program: .* runs 4 .* holds 1", done.stderr)
    vulkan = compile_with("taper", "vulkan", plain, Path("c.pte"))
    message = failure("inspect", vulkan, "--etdump", "m.etdump")
    assert "is XnnpackBackend, but that of forward is VulkanBackend" in message


# Other builds


@pytest.mark.parametrize("backend", ["portable", "xnnpack"])
def test_a_dump_of_a_build_with_other_weights_is_refused(encoder, compiled, backend):
    source = export(Encoder(), (X,), Path("other.pt2"))
    other = compile_with("taper", backend, source, Path("other.pte"))
    program = compiled("taper", backend)
    for ran, subject in [(other, [program]), (other, record_of(program)), (source, [encoder])]:
        taper("run", ran, "--etdump", "m.etdump")
        message = failure("inspect", *subject, "--etdump", "m.etdump")
        assert "m.etdump: it is from another build of this program" in message


def test_a_bundle_takes_only_the_dumps_of_its_own_program():
    for name in "ab":
        lowered = lower(torch.export.export(nn.Linear(16, 2), (X,)), "portable")
        cases = [MethodTestSuite("forward", [MethodTestCase([X], [torch.zeros(1, 8, 2)])])]
        bundle = serialize_from_bundled_program_to_flatbuffer(BundledProgram(lowered, cases))
        Path(f"{name}.bpte").write_bytes(bundle)
        Path(f"{name}.pte").write_bytes(lowered.buffer)
    taper("run", "a.bpte", "--etdump", "m.etdump")
    assert inspected("a.bpte")["call_ms"] == inspected("a.pte")["call_ms"]
    assert "another build" in failure("inspect", "b.bpte", "--etdump", "m.etdump")


def forget_hash_and_inner_events():
    """As taper once wrote the dumps of XNNPACK programs."""
    dump = deserialize_from_etdump_flatcc(Path("m.etdump").read_bytes())
    for run in dump.run_data:
        run.events = [each for each in run.events if each.profile_event.delegate_debug_id_int < 0]
        whole = run.events[-1].profile_event
        if whole.name == "Method::execute":
            stored = bytearray(whole.delegate_debug_metadata)
            note = table.Table(stored, encode.Get(packer.uoffset, stored, 0))
            slot = 4 + 2 * 9  # That of `program_hash` in event_note.fbs.
            encode.Write(packer.uint64, stored, note.Pos + note.Offset(slot), 0)
            whole.delegate_debug_metadata = list(stored)
    Path("m.etdump").write_bytes(serialize_to_etdump_flatcc(dump))


def test_an_older_dump_still_attaches(compiled):
    program = compiled("taper", "xnnpack")
    profile = profiled(program, repeat=1)
    forget_hash_and_inner_events()
    for subject in ([program], record_of(program)):
        assert_adds_up(inspected(*subject), profile)


def test_a_record_that_differs_in_one_of_many_calls_takes_only_a_dump_without_a_hash():
    def chain(name, last):
        module = Lambda(lambda _, x: last(sum(x.cumsum(k % 3) * k for k in range(2, 8))))
        return compile_with("taper", "portable", export(module, (X,), "m.pt2"), Path(name))

    record = record_of(chain("a.pte", torch.sin))
    profile = profiled(chain("b.pte", torch.cos), repeat=1)
    assert "it is from another" in failure("inspect", *record, "--etdump", "m.etdump")

    forget_hash_and_inner_events()
    done = taper("inspect", *record, "--etdump", "m.etdump", "--json")
    assert done.stderr.startswith("warning: m.etdump may be from another program")
    method = json.loads(done.stdout)["methods"][0]
    assert_adds_up(method, profile)
    assert [node for node in method["nodes"] if "sin" in node["operator"] and "ms" in node] == []
