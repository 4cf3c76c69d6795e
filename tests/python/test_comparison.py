"""How `taper inspect --baseline` matches layers and adds up their costs."""

import json
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from executorch import exir
from harness import Lambda, export, failure, save_calls, taper
from servers import Reply, Server
from timed_program import CALLS, HEAD, record_with_planted_times
from torch import nn

pytestmark = pytest.mark.xdist_group("timed")

SIDES = ["before", "after"]
IMAGE = torch.linspace(-1, 1, 3 * 8 * 8).reshape(1, 3, 8, 8)
X = torch.ones(2, 4)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(16, 16, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(16)
        nn.init.normal_(self.norm.bias)

    def forward(self, x):
        return self.norm(self.conv(x)).relu()


class Net(nn.Module):
    """It has a sum in a loop, a module that is called twice, and calls that any compiler fuses."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 3, stride=2, bias=False)
        self.blocks = nn.ModuleList([Block(), Block()])
        self.shared = nn.Linear(144, 144, bias=False)
        self.head = nn.Linear(144, 32, bias=False)

    def forward(self, x):
        x = self.stem(x)
        for block in self.blocks:
            x = x + block(x)
        x = x.flatten(1)
        for _ in range(2):
            x = self.shared(x).tanh()
        return self.head(x)


# The bytes of each heavy layer's floats, once its batch norm has become a bias.
WEIGHTS = {
    "stem": 4 * 16 * 27,
    "blocks.0.conv": 4 * 16 * (144 + 1),
    "blocks.1.conv": 4 * 16 * (144 + 1),
    "shared #1": 4 * 144 * 144,
    "shared #2": 0,
    "head": 4 * 32 * 144,
}


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    folder = tmp_path_factory.mktemp("net")
    torch.manual_seed(0)
    files = {"source": export(Net(), (IMAGE,), folder / "source.pt2")}
    for name, flags in {
        "portable": ["--etrecord", folder / "net.etrecord"],
        "xnnpack": ["--backend", "xnnpack"],
        "vulkan": ["--backend", "vulkan"],
        "int8": ["--quantize", "int8"],
        "stripped": ["--strip"],
    }.items():
        files[name] = folder / f"{name}.pte"
        taper("compile", files["source"], "-o", files[name], *flags)
    for file in files.values():
        taper("run", file, "--device", "cpu", "--etdump", file.with_suffix(".etdump"))
    return SimpleNamespace(**files, record=folder / "net.etrecord")


def report_of(*arguments):
    return json.loads(taper("inspect", *arguments, "--json").stdout)


def method_of(*arguments):
    (method,) = report_of(*arguments)["methods"]
    for figure in ["ms", "weight_bytes", "result_bytes"]:
        for side in SIDES:
            parts = [row[figure][side] or 0 for row in method["layers"] + method["remainders"]]
            assert sum(parts) == pytest.approx(method["total"][figure][side] or 0)
    return method


def with_runs(before, after):
    dumps = [file.with_suffix(".etdump") for file in (before, after)]
    return method_of(
        after, "--etdump", dumps[1], "--baseline", before, "--baseline-etdump", dumps[0]
    )


def figures(rows, figure):
    return {row["name"]: tuple(row[figure][side] for side in SIDES) for row in rows}


def statuses(method):
    return {layer["name"]: layer["status"] for layer in method["layers"]}


def test_two_runs_of_one_program(timed):
    slower = {"mm_0": 2.5, "mm_2": 70}
    record_with_planted_times(timed.program, Path("new.etdump").resolve(), slower)
    arguments = [timed.program, "--etdump", "new.etdump", "--baseline-etdump", timed.dump]
    method = method_of(*arguments)

    names = [f"blocks.{k}{part}" for k in range(3) for part in [".linear", ":tanh"]] + ["add", HEAD]
    assert figures(method["layers"], "ms") == {
        name: pytest.approx((call.typical_ms, slower.get(call.name, call.typical_ms)))
        for name, call in zip(names, CALLS, strict=True)
    }
    assert figures(method["modules"], "ms")["blocks"] == pytest.approx((13.5, 77))
    assert figures([method["total"]], "ms") == {"forward": pytest.approx((14.6, 78.1))}
    rows = method["layers"] + method["modules"]
    changed = {row["name"] for row in rows if not row["ms"]["within_spread"]}
    assert changed == {"blocks", "blocks.1", "blocks.1.linear"}

    lines = taper("inspect", *arguments, "--html", "c.html").stdout.splitlines()
    assert lines[1].split() == ["time", "14.600", "ms", "78.100", "ms", "+434.9%"]
    assert lines[2].split()[-1] == "0%"
    assert [line.split()[0] for line in lines[6:-2]] == ["blocks.1.linear"]
    assert lines[-1] == Path("c.html").resolve().as_uri()


def changes_between(program, before, after, *flags):
    """The layers that are beyond the spread. Calls that are not given take 1 ms in each run."""
    for name, times in {"old": before, "new": after}.items():
        steady = dict.fromkeys((call.name for call in CALLS), [1] * len(times["mm_0"]))
        record_with_planted_times(program, Path(f"{name}.etdump").resolve(), steady | times, flags)
    method = method_of(program, "--etdump", "new.etdump", "--baseline-etdump", "old.etdump")
    return [layer["name"] for layer in method["layers"] if not layer["ms"]["within_spread"]]


def test_a_stall_is_no_change(timed):
    """But for one typical call, the first layer is 1% faster and the second 75%."""
    before = {"mm_0": [1, 1, 21, 1, 1], "mm_2": [32, 32, 12, 32, 32]}
    after = {"mm_0": [0.99] * 5, "mm_2": [8] * 5}
    assert changes_between(timed.program, before, after) == ["blocks.1.linear"]


def test_calls_of_unlike_cost_are_no_spread(timed):
    flags = ["-i", *save_calls([(X,), (X,)], Path()), "--repeat", 2]
    before, after = {"mm_0": [1, 10] * 2}, {"mm_0": [2, 20] * 2}
    assert changes_between(timed.program, before, after, *flags) == ["blocks.0.linear"]


def test_what_quantizing_cost(net):
    taper("check", net.int8, "--against", net.source, "--only-given", "--etdump", "errors.etdump")
    arguments = [net.int8, "--baseline", net.portable]
    assert any("taper check" in note for note in method_of(*arguments)["notes"])
    method = method_of(*arguments, "--etdump", "errors.etdump")
    assert not any("taper check" in note for note in method["notes"])
    assert any("calls are cold" in note for note in method["notes"])

    sizes = figures(method["layers"], "weight_bytes")
    assert {name: sizes[name][0] for name in WEIGHTS} == WEIGHTS
    # A byte for each weight. Each row has a float for its scale, and an index by which it is read.
    assert sizes["shared #1"][1] == 144 * (144 + 4 + 8)
    assert sizes["head"][1] == 32 * (144 + 4 + 8)
    stored = {part["name"]: part["bytes"] for part in report_of(net.int8)["file"]["parts"]}
    assert method["total"]["weight_bytes"]["after"] == stored["constants"]
    errors = figures(method["layers"], "error")
    assert errors["head"][0] is None
    assert 1e-4 < errors["head"][1] < 0.05
    assert 0 < method["total"]["error"]["after"] < 0.05
    # A program that was not checked is not thereby better.
    unchecked = taper(
        "inspect", net.int8, "--baseline", net.int8, "--baseline-etdump", "errors.etdump"
    )
    assert "changes in error" not in unchecked.stdout
    assert "For the errors of the new program" in unchecked.stderr


@pytest.mark.parametrize("other", ["source", "xnnpack", "vulkan", "int8"])
def test_every_form_of_a_model_has_the_same_layers(net, other):
    method = with_runs(net.portable, getattr(net, other))
    assert method["matched_by"] == "names"
    assert set(statuses(method).values()) == {"both"}
    assert [name for name in statuses(method) if name in WEIGHTS] == list(WEIGHTS)
    # A fusion on one side would leave a layer with no time there.
    assert all(min(times) > 0 for times in figures(method["layers"], "ms").values())
    assert figures(method["layers"], "result_bytes")["head"] == (4 * 32, 4 * 32)
    assert len(set(method["total"]["result_bytes"].values())) == 1
    operators = {layer["name"]: layer["operators"] for layer in method["layers"]}
    assert operators["blocks.1.conv"].startswith("conv2d+batch_norm+relu")

    (alone,) = report_of(net.portable, "--etdump", net.portable.with_suffix(".etdump"))["methods"]
    assert method["total"]["ms"]["before"] == pytest.approx(alone["typical_ms"])
    assert method["total"]["weight_bytes"]["before"] == sum(WEIGHTS.values())


def test_a_record_as_the_baseline(net):
    method = method_of(net.xnnpack, "--baseline-etrecord", net.record)
    assert set(statuses(method).values()) == {"both"}
    # It names the operators that the calls became, so the two calls of `shared` look alike.
    assert {"stem", "blocks.1.conv", "add #2", "shared", "head"} <= set(statuses(method))
    assert "lists no weights" in method["notes"][0]


def test_files_without_names_are_matched_by_shape(net):
    theirs = Path("theirs.pte")
    theirs.write_bytes(exir.to_edge(torch.export.load(net.source)).to_executorch().buffer)
    for nameless in [net.stripped, theirs]:
        method = method_of(nameless, "--baseline", net.xnnpack)
        assert (method["matched_by"], method["related"]) == ("shapes", True)
        assert "order and shapes" in method["notes"][0]
        assert statuses(method) == dict.fromkeys(WEIGHTS, "both")
        assert figures(method["layers"], "weight_bytes")["head"] == (WEIGHTS["head"],) * 2
    assert with_runs(net.stripped, net.stripped)["matched_by"] == "nodes"


def test_an_edited_model():
    """Every line has moved, and one module has been replaced."""
    for name, first, last, act in [
        ("old", "", "x.cumsum(0)", nn.Tanh()),
        ("new", "x = self.extra(x)\n    ", "x", nn.Sigmoid()),
    ]:
        file = Path(f"{name}.py").resolve()
        file.write_text(
            f"def forward(self, x):\n    {first}x = self.act(self.a(x)).sin()\n    return {last}\n"
        )
        model = type("Model", (nn.Module,), {"forward": runpy.run_path(str(file))["forward"]})()
        model.extra, model.a, model.act = nn.Linear(4, 4), nn.Linear(4, 4), act
        export(model, (X,), f"{name}.pt2")
    method = method_of("new.pt2", "--baseline", "old.pt2")
    expected = {"extra": "added", "a": "both", "act": "both", "sin": "both", "cumsum": "removed"}
    assert list(statuses(method).items()) == list(expected.items())
    # The old archive holds the weights of `extra` too, but nothing reads them.
    assert figures(method["remainders"], "weight_bytes") == {"(in no layer)": (80, 0)}
    assert figures(method["layers"], "weight_bytes")["extra"] == (0, 80)


def test_renamed_modules_and_tied_weights():
    def pair():
        return nn.Sequential(nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False))

    tied = pair()
    tied[1].weight = tied[0].weight
    export(pair(), (X,), "old.pt2")
    export(nn.Sequential(tied), (X,), "new.pt2")
    method = method_of("new.pt2", "--baseline", "old.pt2")
    assert "their names differ" in method["notes"][0]
    assert figures(method["layers"], "weight_bytes") == {"0.0": (64, 64), "0.1": (64, 0)}


def test_different_models_get_a_warning(net, timed):
    done = taper("inspect", net.portable, "--baseline", timed.program)
    assert "warning: These seem to be different models" in done.stderr
    assert "largest changes" not in done.stdout


def test_methods_are_paired_by_name(timed, source):
    taper("compile", source, "--method", f"net={timed.source}", "--constant", "n=3", "-o", "a.pte")
    flags = ["--method", f"net={timed.source}", "--weights-out", "b.ptd"]
    taper("compile", source, *flags, "-o", "b.pte")
    report = report_of("a.pte", "--baseline", "b.pte", "--baseline-weights", "b.ptd")
    totals = figures([method["total"] for method in report["methods"]], "weight_bytes")
    assert totals == {"forward": (12, 12), "net": (240, 240)}
    assert report["warnings"] == ["Only the new program has n, which cannot be compared."]


def test_branches_and_the_checks_of_sizes():
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: self.a(x).cumsum(0), lambda x: self.b(x), (x,))

    model = type("Model", (nn.Module,), {"forward": forward})()
    model.a, model.b = nn.Linear(4, 4), nn.Linear(4, 4, bias=False)
    export(model, (X,), "m.pt2", dynamic_shapes=({0: torch.export.Dim("n", max=8)},))
    taper("compile", "m.pt2", "-o", "m.pte")
    method = method_of("m.pte", "--baseline", "m.pt2")
    assert (method["matched_by"], set(statuses(method).values())) == ("names", {"both"})
    sizes = figures(method["layers"], "weight_bytes")
    assert (sizes["linear #1"], sizes["linear #2"]) == ((80, 80), (64, 64))


def test_a_model_with_no_heavy_operator():
    export(Lambda(lambda _, x: x.cumsum(0).softmax(1)), (X,), "m.pt2")
    taper("compile", "m.pt2", "--strip", "-o", "m.pte")
    assert statuses(method_of("m.pte", "--baseline", "m.pt2")) == {
        "cumsum": "both",
        "softmax": "both",
    }


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--baseline-etdump", "a"], "requires --baseline, or --etdump"),
        (["--baseline-weights", "a"], "requires --baseline"),
        (["--baseline", "a", "--baseline-etrecord", "b"], "excludes"),
        (["--baseline", "a", "--terminal_mode"], "excludes"),
        (["--baseline", "a", "--tensorboard", "logs"], "excludes"),
        (["--baseline", ""], "it is empty"),
    ],
)
def test_flags_that_make_no_sense(timed, flags, complaint):
    assert complaint in taper("inspect", timed.program, *flags, status=2).stderr


def test_the_baseline_may_be_at_a_url(timed):
    server = Server(lambda request: Reply(body=(timed.dump.parent / request.path[1:]).read_bytes()))
    program, dump = (f"{server.url}/{file.name}" for file in (timed.program, timed.dump))
    try:
        method = method_of(program, "--baseline", program, "--baseline-etdump", dump)
    finally:
        server.stop()
    assert method["runs"] == {"before": 5, "after": 0}
    assert [request.path for request in server.requests] == ["/net.pte", "/net.etdump"]


def test_no_input_is_written_over(timed, net):
    shutil.copy(timed.program, "old.pte")
    shutil.copy(timed.dump, "old.html")
    arguments = ["inspect", timed.program, "--baseline", "old.pte", "--baseline-etdump", "old.html"]
    assert "old.pte" in failure(*arguments, "--html", "old.pte")
    assert "old.html" in failure(*arguments, "--run_name", "old")
    assert Path("old.pte").read_bytes() == timed.program.read_bytes()
    assert Path("old.html").read_bytes() == timed.dump.read_bytes()
    swapped = [timed.program, "--baseline", net.portable, "--baseline-etdump", timed.dump]
    assert timed.dump.name in failure("inspect", *swapped)
