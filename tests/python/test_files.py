"""Programs of several methods, external weights, bundles and older archives."""

import io
import json
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
import tokenizers
import torch
import transformers
from executorch import exir
from executorch.devtools import BundledProgram
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import (
    serialize_from_bundled_program_to_flatbuffer,
)
from executorch.exir._serialize._flatbuffer_program import _program_to_flatbuffer
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.extension.pybindings.portable_lib import _load_for_executorch
from harness import (
    BUILD,
    ROOT,
    Lambda,
    assert_match,
    export,
    failure,
    kernels_in,
    pytorch_results,
    run,
    taper,
)
from torchao.quantization import IntxWeightOnlyConfig, quantize_

X = (torch.linspace(-1, 1, 128).reshape(2, 64),)


def network(seed=0):
    torch.manual_seed(seed)
    layers = [torch.nn.Linear(64, 64), torch.nn.BatchNorm1d(64), torch.nn.Linear(64, 3)]
    return torch.nn.Sequential(*layers).eval()


def assert_runs_like(module, model, *flags):
    assert_match(run(model, [X], Path(), *flags)[0], [pytorch_results(module, X)])


def lower_with_executorch(module, constants=None, **options):
    edge = exir.to_edge(torch.export.export(module, X), constant_methods=constants)
    return edge.to_executorch(exir.ExecutorchBackendConfig(**options))


def test_our_external_weights_serve_us_and_executorch():
    taper("compile", export(network(), X, "m.pt2"), "-o", "m.pte", "--weights-out", "m.ptd")
    assert Path("m.pte").stat().st_size < 64 * 64 * 4 < Path("m.ptd").stat().st_size
    assert_runs_like(network(), "m.pte", "--weights", "m.ptd")
    on_executorch = _load_for_executorch("m.pte", "m.ptd").forward(X)
    assert_match([[on_executorch[0].numpy()]], [pytorch_results(network(), X)])

    taper("compile", "m.pte", "--weights", "m.ptd", "-o", "whole.pte")
    assert_runs_like(network(), "whole.pte")
    taper("compile", "m.pt2", "--method", "again=m.pte", "--weights", "m.ptd", "-o", "both.pte")
    assert_runs_like(network(), "both.pte", "-m", "again")


def test_missing_or_foreign_weights_are_refused():
    for name, seed in (("a", 0), ("b", 1)):
        export(network(seed), X, "m.pt2")
        taper("compile", "m.pt2", "-o", f"{name}.pte", "--weights-out", f"{name}.ptd")
    assert "--weights" in failure("run", "a.pte")
    assert "not in the files of weights" in failure("run", "a.pte", "--weights", "b.ptd")
    assert "earlier file too" in failure("run", "a.pte", "--weights", "a.ptd", "--weights", "a.ptd")
    assert "not a file of external weights" in failure("run", "a.pte", "--weights", "b.pte")
    assert "pass it with --weights" in failure("run", "a.ptd")
    assert "are both" in failure("compile", "m.pt2", "-o", "x", "--weights-out", "./x")
    assert "would replace" in failure("compile", "m.pt2", "-o", "x", "--weights-out", "m.pt2")
    whole = Path("a.ptd").read_bytes()
    for length in (20, 100, len(whole) - 1):
        Path("cut.ptd").write_bytes(whole[:length])
        assert "truncated" in failure("run", "a.pte", "--weights", "cut.ptd")


def test_we_read_the_external_weights_of_executorch():
    program = lower_with_executorch(network(), external_constants=True)
    Path("m.pte").write_bytes(program.buffer)
    program.write_tensor_data_to_file(".")
    assert_runs_like(network(), "m.pte", "--weights", next(Path().glob("*.ptd")))


def test_a_bundle_runs_its_test_cases():
    module, other = network(), (X[0] * 2,)
    cases = [
        MethodTestCase(X, module(*X).detach()),
        MethodTestCase(other, module(*other).detach() + 0.5),
    ]
    bundle = BundledProgram(lower_with_executorch(module), [MethodTestSuite("forward", cases)])
    Path("m.bpte").write_bytes(serialize_from_bundled_program_to_flatbuffer(bundle))

    notes = taper("run", "m.bpte", "-o", "cases").stderr
    assert "case1: output0 differs from the expected one by at most 0.5" in notes
    results = [list(np.load(f"cases/case{k}.npz").values()) for k in range(2)]
    assert_match(results, [pytorch_results(module, inputs) for inputs in (X, other)])
    assert_runs_like(module, "m.bpte")
    Path("cut.bpte").write_bytes(Path("m.bpte").read_bytes()[:-100])
    assert "truncated" in failure("run", "cut.bpte")


def test_constant_methods_go_both_ways():
    constants = {"length": 2**40, "scale": 0.25, "causal": True, "name": "hi"}
    Path("executorch.pte").write_bytes(lower_with_executorch(network(), constants).buffer)
    flags = [
        f"--constant={name}={json.dumps(value).strip(chr(34))}" for name, value in constants.items()
    ]
    taper("compile", export(network(), X, "m.pt2"), "-o", "ours.pte", *flags)
    taper("compile", "executorch.pte", "-o", "again.pte")
    for file in ("executorch.pte", "ours.pte", "again.pte"):
        on_executorch = _load_for_executorch(file)
        for name, value in constants.items():
            assert on_executorch.run_method(name, []) == [value]
            taper("run", file, "-m", name, "-o", "out")
            assert np.load("out/output0.npy").tolist() == (list(b"hi") if name == "name" else value)


def test_constants_as_people_type_them():
    command = ("compile", export(network(), X, "m.pt2"), "-o", "m.pte", "--constant")
    taper(*command, "ids=[1, 2 ,3]", "--constant", "cached=True")
    on_executorch = _load_for_executorch("m.pte")
    assert on_executorch.run_method("ids", []) == [1, 2, 3]
    assert on_executorch.run_method("cached", [])[0] is True
    assert "does not fit" in failure(*command, "big=" + "9" * 20)


def test_methods_store_their_common_weights_once():
    export(network(), X, "a.pt2")
    export(Lambda(lambda m, x: -m.inner(x), inner=network()), X, "b.pt2")

    def weight_bytes(*flags):
        done = taper("compile", "a.pt2", "-o", "m.pte", "--json", *flags)
        return json.loads(done.stdout)["weight_bytes"]

    assert weight_bytes() >= weight_bytes("--method", "negated=b.pt2")
    assert_runs_like(lambda x: -network()(x), "m.pte", "-m", "negated")


def test_methods_share_buffers_and_refuse_to_share_constants():
    for wrap in (torch.nn.Buffer, torch.clone):
        for name, function in (
            ("add", lambda m, x: m.sum.add_(x) * 1),
            ("get", lambda m, x: m.sum * x),
        ):
            module = Lambda(function)
            module.sum = wrap(torch.zeros(2, 64))
            export(module, X, f"{name}.pt2")
        command = ("compile", "add.pt2", "--method", "get=get.pt2", "-o", "m.pte")
        if wrap is torch.clone:
            assert "'get' reads 'sum' as a constant" in failure(*command)
        else:
            assert "methods share state" in taper(*command).stderr


def test_prefill_and_decode_share_a_cache():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=50, hidden_size=32, intermediate_size=48, num_hidden_layers=2,
        num_attention_heads=4, num_key_value_heads=2, initializer_range=0.5,
    )  # fmt: skip
    model = transformers.LlamaForCausalLM(config).eval()
    model.generation_config = transformers.GenerationConfig(
        use_cache=True,
        cache_implementation="static",
        cache_config={"batch_size": 1, "max_cache_len": 16},
    )
    step = Lambda(
        lambda m, tokens, places: m.cached(input_ids=tokens, cache_position=places)[0, -1],
        cached=transformers.TorchExportableModuleWithStaticCache(model),
    )
    length = torch.export.Dim("length", max=15)
    for name, count, sizes in ("prefill", 4, (({1: length}, {0: length}),)), ("decode", 1, None):
        example = (torch.ones(1, count, dtype=torch.int64), torch.arange(count))
        with torch.no_grad():
            export(step, example, f"{name}.pt2", dynamic_shapes=sizes, strict=True)
    flags = ["--method", "decode=decode.pt2", "--constant", "get_max_seq_len=16"]
    assert "share_memory_arenas" in taper("compile", "prefill.pt2", "-o", "m.pte", *flags).stderr

    tokens = [7, 31, 4, 18, 25]
    numbers = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(k): k for k in range(50)}))
    numbers.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    numbers.save("numbers.json")
    prompt = " ".join(map(str, tokens))
    generated = taper("generate", "m.pte", prompt, "--tokenizer", "numbers.json").stdout
    while len(tokens) <= 16:
        tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
    assert list(map(int, generated.split())) == tokens[5:]

    # A step of decoding neither copies nor packs its cache.
    report = json.loads(taper("run", "m.pte", "-m", "decode", "--profile", "--json").stdout)
    kernels = kernels_in(report["profile"])
    assert kernels.count("attention [1, 4, 1, 8] over 16 keys") == 2
    assert not [name for name in kernels if name.startswith(("copy", "pack")) and "16, 8]" in name]


def test_an_archive_with_pickled_weights_as_pytorch_2_8_writes_them():
    tied = torch.nn.Linear(64, 64)
    module = Lambda(lambda m, x: m.b(m.a(x)) + m.offset[1], a=tied, b=tied)
    module.offset = torch.randn(64, 2).t()
    program = torch.export.load(export(module, X, "new.pt2"))
    with zipfile.ZipFile("new.pt2") as new, zipfile.ZipFile("old.pt2", "w") as old:
        for name in new.namelist():
            if "/weights/" not in name and "/constants/" not in name:
                old.writestr(name, new.read(name))
        for kind, tensors in (("weights", program.state_dict), ("constants", program.constants)):
            torch.save(tensors, pickled := io.BytesIO())
            old.writestr(f"new/data/{kind}/model.pt", pickled.getvalue())
    assert_runs_like(module, "old.pt2")


@pytest.mark.parametrize(
    ("program", "named"), [('{"torch_version": "2.7.1"}', "2.7.1"), ("{}", "2.7 or earlier")]
)
def test_older_archives_are_refused_with_their_version(program, named):
    with zipfile.ZipFile("old.pt2", "w") as old:
        old.writestr("serialized_exported_program.json", program)
    assert f"saved by PyTorch {named}," in failure("run", "old.pt2")


def test_the_page_of_operators_is_current():
    script = ROOT / "scripts" / "generate_operator_page.py"
    page = subprocess.run(
        [sys.executable, script, BUILD / "taper"], capture_output=True, check=True
    )
    assert page.stdout.decode() == (ROOT / "docs" / "operators.md").read_text()
    lines = taper("ops", "--supported").stdout.splitlines()
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in lines}
    assert rows["aten::conv2d"] == "portable, openvino cpu, vulkan, openvino, reference"
    assert (
        rows["aten::relu"] == "portable, xnnpack, vulkan, openvino cpu, vulkan, openvino, reference"
    )
    assert rows["aten::rand"] == "portable cpu, reference"
    assert "aten::linalg_eig" not in rows


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_archive_with_the_fields_of_one_past_four_gibibytes(source, monkeypatch, method):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 0)
    with zipfile.ZipFile(source) as plain, zipfile.ZipFile("wide.pt2", "w", method) as wide:
        for name in plain.namelist():
            wide.writestr(name, plain.read(name))
    assert b"\xff" * 8 in Path("wide.pt2").read_bytes()
    taper("compile", source, "-o", "plain.pte")
    taper("compile", "wide.pt2", "-o", "wide.pte")
    assert Path("wide.pte").read_bytes() == Path("plain.pte").read_bytes()


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_later_pickle_protocols(protocol):
    module = Lambda(lambda _, batch, k: batch["x"] * k + batch["y"])
    x = torch.arange(3.0)
    x.tags = {"a"}, frozenset("b"), b"c"
    program = torch.export.export(module, ({"x": x, "y": x}, 1000))
    torch.export.save(program, "m.pt2", pickle_protocol=protocol)
    assert "[0, 1001, 2002]" in taper("run", "m.pt2").stdout

    layer = torch.nn.Sequential(torch.nn.Linear(64, 8))
    quantize_(layer, IntxWeightOnlyConfig())
    program = torch.export.export(layer, X).run_decompositions({})
    torch.export.save(program, "quantized.pt2", pickle_protocol=protocol)
    assert_runs_like(layer, "quantized.pt2")


def test_a_program_with_inline_constants():
    stored = deserialize_pte_binary(lower_with_executorch(network()).buffer).program
    assert len(stored.constant_buffer) > 1
    Path("m.pte").write_bytes(_program_to_flatbuffer(stored).data)
    assert_runs_like(network(), "m.pte")
    taper("inspect", "m.pte", "--json")


def test_weights_from_executorch_0_6_are_called_old_rather_than_damaged(program):
    builder = flatbuffers.Builder()
    builder.StartVector(4, 0, 4)
    empty = builder.EndVector()
    builder.StartObject(4)  # A version, an alignment, tensors and segments.
    builder.PrependUint32Slot(1, 16, 0)
    builder.PrependUOffsetTRelativeSlot(2, empty, 0)
    builder.PrependUOffsetTRelativeSlot(3, empty, 0)
    builder.Finish(builder.EndObject(), b"FT01")
    index = bytes(builder.Output())
    root = int.from_bytes(index[:4], "little") + 48
    header = struct.pack("<I4s4sI4Q8x", root, b"FT01", b"FH01", 40, 48, len(index), 0, 0)
    Path("old.ptd").write_bytes(header + index[8:])
    assert "ExecuTorch 0.6" in failure("run", program, "--weights", "old.ptd")
