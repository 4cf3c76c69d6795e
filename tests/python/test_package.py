"""The Python package, as `make test` installs it from the wheel."""

import ast
import collections
import dataclasses
import gc
import json
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import taper
import torch
from executorch import exir
from harness import Lambda, failure

Pair = collections.namedtuple("Pair", "low high")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")


@dataclasses.dataclass
class Scores:
    best: torch.Tensor
    rest: torch.Tensor | None = None


torch.export.register_dataclass(Scores, serialized_type_name="tests.Scores")


class Nested(torch.nn.Module):
    def forward(self, Image, pair, mode="sum", unused=None, *, extra, scale):
        total = Image + pair[0] - pair[1] if mode == "sum" else Image
        return {"a": [total * scale, None], "b": Pair(extra["k"], -total), "c": Scores(total + 1)}


class Counter(torch.nn.Module):
    def __init__(self, dtype=torch.float32):
        super().__init__()
        self.total = torch.nn.Buffer(torch.zeros(2, dtype=dtype))

    def forward(self, x):
        self.total += x
        return self.total.clone()


def counting(end):
    """It never ends if `end` is negative."""
    return torch.while_loop(lambda k: k != end, lambda k: (k + 1,), (torch.tensor(0),))[0]


def function(body, *example, **options):
    return taper.compile(Lambda(lambda _, *inputs: body(*inputs)), example, **options)


def test_a_path_a_program_and_a_module_compile_alike(source, image, offset):
    example = (torch.ones(2, 3), torch.ones(2, 3, dtype=torch.int64))
    exported = torch.export.load(source)
    for given in [(source,), (str(source),), (exported,), (exported.module(), example)]:
        taper.compile(*given).save("model.pte")
        scaled, total = taper.load("model.pte")(image, offset)
        np.testing.assert_array_equal(scaled, image * [1, 2, 3] + offset)
        assert (type(scaled), total) == (np.ndarray, 210)
    with pytest.raises(ValueError, match="needs example inputs"):
        taper.compile(torch.nn.ReLU())
    with pytest.raises(ValueError, match="would replace the model"):
        taper.compile(source, output=source)
    with pytest.warns(UserWarning, match="training mode"):
        taper.compile(torch.nn.Dropout(0), torch.ones(1))


def test_options_reach_the_compiler():
    layer, x = torch.nn.Linear(32, 32), torch.randn(5, 32)
    other = torch.export.export(torch.nn.Tanh(), (x,))
    compiled = taper.compile(
        layer,
        (x,),
        dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
        max_sizes={"input.0": 9},
        backend="vulkan",
        specs={"force_fp16": False},
        methods={"reset": other},
        constants={"longest": 9, "ends": [1, 2], "label": "é", "flag": True},
        weights_out="model.ptd",
        output="model.pte",
    )
    assert compiled.report["delegates"] == 2
    assert bytes(compiled) == Path("model.pte").read_bytes()
    for model in taper.load(compiled, device="cpu"), taper.load("model.pte", weights="model.ptd"):
        torch.testing.assert_close(model(x[:3]), layer(x[:3]))
        torch.testing.assert_close(model["reset"](x), x.tanh())
        assert (model.longest(), model.ends(), model.label()) == (9, (1, 2), "é")
        assert model.flag() is True
        assert model.forward.inputs == (taper.TensorInfo("input", "float32", (9, 32)),)
    with pytest.raises(AttributeError, match="the program has: forward, reset"):
        model.decode()


def test_calls_keep_the_structure_and_the_names_of_the_module():
    x, y, z = torch.randn(3, 4)
    arguments, keywords = (x, (y, z), "sum", None), {"extra": {"k": y * 2}, "scale": 3}
    expected = Nested()(*arguments, **keywords)
    model = taper.load(taper.compile(Nested(), arguments, keywords))
    for result in (
        model(*arguments, **keywords),
        model(scale=3, pair=[y, z], extra={"k": y * 2}, Image=x, mode="sum"),
        model(x, (y, z), "sum", unused=None, **keywords),
    ):
        leaves, structure = torch.utils._pytree.tree_flatten(result)
        assert structure == torch.utils._pytree.tree_structure(expected)
        torch.testing.assert_close(leaves, torch.utils._pytree.tree_leaves(expected))
    for wrong, message in [
        (lambda: model(x, (y, z), "max", **keywords), "got 'max' where export fixed 'sum'"),
        (lambda: model(x, (y, z), "sum", x, **keywords), "got Tensor where export fixed None"),
        (lambda: model(x, (y, z), **keywords), "got nothing for 'sum'"),
        (lambda: model(x, (y,), "sum", **keywords), "'pair' has 1 items, not 2"),
        (lambda: model(*arguments, extra={"j": y}, scale=3), r"keys \['j'\], not \['k'\]"),
        (lambda: model(*arguments, extra={"k": y}, scale=4), "export fixed it at 3"),
        (lambda: model(*arguments, scale=3), "got nothing for extra"),
        (lambda: model(x, (y, z), image=x, **keywords), "got 'image' twice"),
        (lambda: model(x, (y, z), size=1, **keywords), "unknown argument 'size'"),
        (lambda: model({1}, (y, z), "sum", **keywords), "is a set, not an array"),
    ]:
        with pytest.raises(taper.InvalidArgumentError, match=message):
            wrong()


def test_a_transformers_output_keeps_its_class():
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "vocab_size": 9}
    bert = BertModel(BertConfig(num_hidden_layers=1, **sizes)).eval()
    inputs = {"input_ids": torch.tensor([[1, 2, 3]]), "attention_mask": torch.tensor([[1, 1, 0]])}
    result, expected = taper.load(taper.compile(bert, (), inputs))(**inputs), bert(**inputs)
    assert type(result) is type(expected)
    torch.testing.assert_close(result.pooler_output, expected.pooler_output)


def test_any_strides_byte_order_and_alignment():
    model = taper.load(function(lambda x: x * 2, torch.ones(4, 6)))
    values = np.arange(96, dtype=np.float32)
    packed = np.zeros((4, 6), dtype=[("pad", "u1"), ("value", "f4")])
    packed["value"] = values[:24].reshape(4, 6)
    for array in (
        values[:24].reshape(6, 4).T,
        values.reshape(8, 12)[::-2, ::2],
        np.broadcast_to(values[:6], (4, 6)),
        values[:24].reshape(4, 6).astype(">f4"),
        packed["value"],
    ):
        np.testing.assert_array_equal(model(array), array * 2)
    tensor = torch.randn(12, 8, requires_grad=True)
    for view in tensor[1:7, :4].T, tensor[:1, :6].expand(4, 6), tensor[:4, :6]._neg_view():
        torch.testing.assert_close(model(view), view * 2)
    with pytest.raises(ValueError, match="the dtype uint64"):
        model(np.ones((4, 6), np.uint64))


def test_inputs_and_outputs_are_not_copied():
    x = torch.ones(2048, 2048)
    model = taper.load(function(lambda x: -x, x))
    gc.collect()
    try:
        taper.set_memory_limit(x.nbytes * 3 // 2)  # Room for the output alone.
        for given in x, x.numpy():
            tracemalloc.start()
            assert model(given)[5, 5] == -1
            assert tracemalloc.get_traced_memory()[1] < x.nbytes / 100
            tracemalloc.stop()
        with pytest.raises(taper.UnsupportedError, match="MiB of memory"):
            model(x.T)
    finally:
        taper.set_memory_limit(0)
    result = model(x.numpy())
    del model
    gc.collect()
    assert (result.flags.owndata, result.flags.writeable, result.max()) == (False, True, -1)


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int8, torch.float16, torch.bfloat16, torch.float64]
)
def test_dtypes_scalars_and_empty_tensors(dtype):
    x = torch.tensor([0, 1, 3]).to(dtype)
    expected = x.flip(0), x[1], x[:0]
    model = taper.load(function(lambda x: (x.flip(0), x[1], x[:0]), x))
    torch.testing.assert_close(model(x), expected)
    plain = torch.float32 if dtype == torch.bfloat16 else dtype
    for got, wanted in zip(model(x.to(plain).numpy()), expected, strict=True):
        np.testing.assert_array_equal(got, wanted.to(plain).numpy(), strict=True)


def test_an_input_that_the_model_changes_is_written_back():
    module = Lambda(lambda _, x, y: (x, y.add_(x) * 2))
    exported = torch.export.export(module, (torch.ones(2), torch.ones(2)))
    Path("theirs.pte").write_bytes(exir.to_edge(exported).to_executorch().buffer)
    for program in taper.compile(exported), taper.compile("theirs.pte"), "theirs.pte":
        model = taper.load(program)
        for make in torch.tensor, np.float32:
            x, y = make([1.0, 2.0]), make([10.0, 20.0])
            assert [each.tolist() for each in model(x, y)] == [[1, 2], [22, 44]]
            assert (x.tolist(), y.tolist()) == ([1, 2], [11, 22])
        assert model.forward.run(x, y)[0].tolist() == [12, 24]
        with pytest.raises(ValueError, match="shares memory"):
            model(y, y)
        with pytest.raises(ValueError, match="read-only"):
            model(x, torch.ones(1).expand(2))
        y.flags.writeable = False
        with pytest.raises(ValueError, match="read-only"):
            model(x, y)
        assert y.tolist() == [11, 22]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_state(dtype):
    x = torch.tensor([1, 2], dtype=dtype)
    model = taper.load(taper.compile(Counter(dtype), (x,)))
    model(x)
    snapshot = model.snapshot()
    model.profile(x)
    assert model(x).tolist() == [2, 4]
    model.restore(snapshot)
    assert model(x).tolist() == [2, 4]
    with pytest.raises(ValueError, match="lacks 'total'"):
        model.restore({})
    model.reset()
    assert model(x).tolist() == [1, 2]


def test_threads_take_turns_on_one_model():
    model = taper.load(taper.compile(Counter(), (torch.ones(2),)))
    work = lambda: [model(torch.ones(2)) for _ in range(500)]  # noqa: E731
    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert model.snapshot()["total"].tolist() == [2000, 2000]


def test_other_threads_run_during_a_call_and_can_cancel_it():
    compiled = function(counting, torch.tensor(3))
    model, ended = taper.load(compiled, loop_limit=2**62), threading.Event()

    def cancel():
        while not ended.wait(0.01):
            model.cancel()

    (thread := threading.Thread(target=cancel)).start()
    with pytest.raises(taper.CancelledError):
        model(-1)
    ended.set()
    thread.join()
    assert model(5) == 5
    with pytest.raises(taper.UnsupportedError, match="limit of 4 iterations"):
        taper.load(compiled, loop_limit=4)(5)


def test_ctrl_c_stops_a_call():
    function(counting, torch.tensor(3)).save("loop.pte")
    script = """
import os, signal, threading, taper
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
model = taper.load("loop.pte", loop_limit=2**62)
try:
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    model(-1)
except KeyboardInterrupt:
    print(model(7))
"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=60) == b"7\n"


def test_a_daemon_thread_may_be_in_a_call_at_exit_and_a_handler_cannot_deadlock():
    function(counting, torch.tensor(3)).save("loop.pte")
    script = """
import signal, threading, taper
def serve(model):
    while True:
        model(100)
threading.Thread(target=serve, args=[taper.load("loop.pte")], daemon=True).start()
model = taper.load("loop.pte", loop_limit=2**62)
signal.signal(signal.SIGALRM, lambda *_: model.snapshot())
signal.setitimer(signal.ITIMER_REAL, 0.2)
try:
    model(-1)
except taper.InvalidArgumentError as error:
    print(error)
"""
    assert b"signal handler" in subprocess.check_output([sys.executable, "-c", script], timeout=60)


def test_the_tools_never_read_another_file_than_the_one_loaded():
    x = np.ones(2, np.float32)
    first = taper.compile(torch.nn.Linear(2, 2), x, weights_out="model.ptd")
    assert taper.load(taper.compile(first, backend="xnnpack")).check(x)
    assert taper.load(taper.compile(taper.compile(torch.nn.Tanh(), x))).check(x)
    taper.compile(torch.nn.Tanh(), x).save("model.pte")
    model = taper.load("model.pte")
    taper.compile(torch.nn.ReLU(), x).save("model.pte")
    np.testing.assert_allclose(model(x), np.tanh(x), rtol=1e-6)
    for tool in model.inspect, lambda: model.profile(x), lambda: model.check(x):
        with pytest.raises(OSError, match="has changed since it was loaded"):
            tool()


def test_a_python_number_takes_the_expected_dtype_if_it_fits():
    model = taper.load(function(torch.mul, torch.tensor(1.0), torch.tensor(1, dtype=torch.int8)))
    assert model(1.5, 2) == 3
    with pytest.raises(ValueError, match=r"is int64\[\], but int8"):
        model(1, 300)


def test_errors_have_the_text_of_the_command(program, image, offset):
    damaged = bytearray(program.read_bytes())
    damaged[damaged.index(np.float32([1, 2, 3]).tobytes())] = 1
    (path := Path("damaged.pte").absolute()).write_bytes(damaged)
    np.savez("call.npz", offset, offset)
    for kind, action, words in [
        (taper.InvalidFileError, lambda: taper.load(path), ["run", path]),
        (OSError, lambda: taper.load("/absent.pte"), ["run", "/absent.pte"]),
        (
            taper.DeviceError,
            lambda: taper.load(program, device="x"),
            ["run", program, "--device=x"],
        ),
        (
            ValueError,
            lambda: taper.load(program)(offset, offset),
            ["run", program, "-i", "call.npz"],
        ),
    ]:
        with pytest.raises(kind) as caught:
            action()
        assert isinstance(caught.value, taper.Error)
        assert failure(*words).replace("call.npz: ", "") == f"error: {caught.value}\n"
    assert taper.load(path, verify=False)(image, offset)[1] == 210
    with pytest.raises(taper.UnsupportedError) as caught:
        function(lambda x: torch.linalg.eigvals(x).abs(), torch.eye(2))
    assert "eig" in str(caught.value)
    with pytest.raises(OSError, match="cannot write"):
        taper.compile(program).save("absent/model.pte")
    assert sorted(path.name for path in Path().iterdir()) == ["call.npz", "damaged.pte"]


def test_check_finds_the_first_wrong_node():
    x = torch.randn(2, 4)
    right, other = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
    model = taper.load(taper.compile(right, x))
    assert model.check()
    assert model.check(x, expect=right(x))
    assert not model.check(x, expect=other(x))
    found = model.check(against=torch.export.export(other, (x,)))
    assert not found
    assert "first departs from its source at aten.linear" in str(found)
    assert found.report["faults"][0]["kind"] == "program"


def test_a_notebook_shows_the_page_with_a_profile(program, image, offset, chromium):
    model = taper.load(program)
    profile = model.profile(image, offset)
    assert "(the call)" in str(profile)
    assert sum(row["ms"] for row in profile.report["profile"]) == pytest.approx(
        profile.report["profile_ms"]
    )
    inspection = model.inspect(profile)
    assert json.dumps(inspection.report) != json.dumps(taper.inspect(program).report)
    inspection.save("page.html")
    assert Path("page.html").read_text() == inspection.html

    page, errors = chromium.new_page(), []
    page.on("pageerror", errors.append)
    page.set_content(inspection._repr_html_())
    page.frame_locator("iframe").get_by_text("Time per call").wait_for()
    page.close()
    assert errors == []


def test_calls_leak_nothing(program, image, offset):
    model = taper.load(program)
    references = sys.getrefcount(image)
    model(image, offset)
    gc.collect()
    blocks = sys.getallocatedblocks()
    for _ in range(20_000):
        model(image, offset)
    gc.collect()
    assert sys.getrefcount(image) == references
    assert sys.getallocatedblocks() - blocks < 200


def test_the_stubs_declare_all_of_the_module():
    stub = ast.parse((Path(taper.__file__).parent / "_native.pyi").read_text())
    declared = {node.name: node for node in stub.body if hasattr(node, "name")}
    public = lambda owner: {name for name in vars(owner) if not name.startswith("_")}  # noqa: E731
    assert set(declared) == public(taper._native)
    for name in "Loaded", "Runner":
        methods = {node.name for node in declared[name].body} - {"__init__"}
        assert methods == public(getattr(taper._native, name))
    assert (Path(taper.__file__).parent / "py.typed").exists()
