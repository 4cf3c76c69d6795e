"""Bad input gets one clear error, exit status 1, and no partial output."""

import resource
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import Lambda, export, failure, patched, taper


def refusal_to_compile(path):
    before = set(Path().iterdir())
    message = failure("compile", path, "-o", "out.pte")
    assert set(Path().iterdir()) == before
    return message


def write(content):
    return lambda path: path.write_bytes(content)


LINEAR = torch.nn.Linear(2, 2)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 12345\n"
# ir_version 10, then producer_name.
ONNX_START = b"\x08\x0a\x12\x07pytorch\x1a\x062.15.0:\x00"
WRONG_FILES = {
    "missing": (lambda path: None, "No such file"),
    "folder": (Path.mkdir, "a folder"),
    "empty": (write(b""), "it is empty"),
    "lfs": (write(LFS_POINTER), "git lfs pull"),
    "onnx": (write(ONNX_START), "ONNX model"),
    "html": (write(b"<!DOCTYPE html><html></html>"), "web page"),
    "safetensors": (write(b"\x08" + bytes(7) + b'{"a":{}}'), "safetensors"),
    "text": (write(b"hello, world"), "no known format"),
    "checkpoint": (lambda path: torch.save(LINEAR.state_dict(), path), "torch.save checkpoint"),
    "module": (lambda path: torch.save(LINEAR, path), "torch.export.save"),
    "old checkpoint": (
        lambda path: torch.save(LINEAR, path, _use_new_zipfile_serialization=False),
        "torch.save checkpoint",
    ),
    "torchscript": (lambda path: torch.jit.script(LINEAR).save(path), "TorchScript"),
}


@pytest.mark.parametrize("kind", WRONG_FILES)
def test_a_file_that_is_no_model(kind):
    make, advice = WRONG_FILES[kind]
    make(Path("model.pt2"))
    for message in (refusal_to_compile("model.pt2"), failure("run", "model.pt2")):
        assert "model.pt2" in message
        assert advice in message


@pytest.mark.parametrize("share", [0.01, 0.3, 0.7, 0.8, 0.9, 0.999])
def test_a_truncated_model(source, program, share):
    for whole in (source.read_bytes(), program.read_bytes()):
        Path("cut").write_bytes(whole[: int(share * len(whole))])
        assert "truncated" in refusal_to_compile("cut")


@pytest.mark.parametrize(
    ("entry", "change", "cause"),
    [
        ("model.json", lambda data: data[:-20], "graph is damaged"),
        ("model.json", lambda data: data.replace(b'"major": 8', b'"major": 9'), "version 9"),
        ("weight_0", lambda data: data[:-4], "truncated"),
        ("weight_0", lambda data: b"", "meta device"),
    ],
)
def test_a_damaged_entry(source, entry, change, cause):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile("bad.pt2", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(entry) else old.read(name))
    assert cause in refusal_to_compile("bad.pt2")


def test_all_unsupported_operators_are_listed_with_their_lines():
    class Whiten(torch.nn.Module):
        def forward(self, x):
            values, _ = torch.linalg.eig(x)
            return (values + torch.linalg.eigvals(x) + torch.linalg.eigvals(x + 1)).abs()

    model = Lambda(lambda m, x: m.whiten(x), whiten=Whiten())
    lines = refusal_to_compile(export(model, (torch.eye(3),), "m.pt2")).splitlines()
    first = Whiten.forward.__code__.co_firstlineno
    assert lines[:4] == [
        "error: m.pt2: 2 operators are not supported:",
        "  aten.linalg_eig.default",
        f"    at test_bad_input.py:{first + 1} in whiten:  values, _ = torch.linalg.eig(x)",
        "  aten.linalg_eigvals.default (2 calls)",
    ]
    assert f"test_bad_input.py:{first + 2} in whiten" in lines[4]


@pytest.mark.parametrize("layer", [torch.nn.Dropout(), torch.nn.BatchNorm1d(3)])
def test_a_model_in_training_mode(layer):
    torch.export.save(torch.export.export(layer.train(), (torch.ones(2, 3),)), "m.pt2")
    assert "model.eval()" in refusal_to_compile("m.pt2")


@pytest.mark.parametrize(
    "view",
    [
        lambda x: torch.einsum("ii->i", x),
        lambda x: x.as_strided((2, 2), (1, 1)),
        lambda x: x.view(torch.int32),
    ],
)
def test_a_view_that_is_read_as_a_copy_never_goes_stale(view):
    def read_after_write(_, x):
        y = x.clone()
        seen = view(y)
        y.add_(1)
        return seen + 1

    export(Lambda(read_after_write), (torch.ones(3, 3),), "m.pt2")
    assert "of 'clone', which has since been changed in place" in refusal_to_compile("m.pt2")


def test_wrong_inputs_are_named(program, image, offset):
    def message(*arrays, **named):
        np.savez("call.npz", *arrays, **named)
        text = failure("run", program, "-i", "call.npz", "-o", "out")
        assert not Path("out").exists()
        return text

    assert "got 1 input, but 'forward' takes 2" in message(image)
    assert "input 0 ('image') is float32[3, 2], but float32[2, 3] is" in message(image.T, offset)
    assert "input 1 ('offset') is int32[2, 3], but int64[2, 3]" in message(
        image, offset.astype("i")
    )
    assert "'offset' is array 0 but input 1" in message(offset=offset, picture=image)
    assert "Python objects" in message(np.array([{}]), offset)
    assert "'<u8'; input 0 ('image') must be float32" in message(image.astype(np.uint64), offset)


def test_input_files_that_are_no_arrays(program, image, offset):
    np.save("image.npy", image)
    np.savez("call.npz", image, offset)
    Path("cut.npy").write_bytes(Path("image.npy").read_bytes()[:-1])
    torch.save(torch.ones(2), "tensor.pt")
    assert "cut.npy: it is truncated" in failure("run", program, "-i", "cut.npy")
    Path("flipped.npz").write_bytes(Path("call.npz").read_bytes().replace(b"\xa0\x40", b"\xa0\x41"))
    assert "damaged" in failure("run", program, "-i", "flipped.npz")
    assert "numpy.savez" in failure("run", program, "-i", "tensor.pt")
    assert "not both" in failure("run", program, "-i", "image.npy", "call.npz")
    assert "not a .npy or .npz" in failure("run", program, "-i", program)


def test_an_index_out_of_range_names_its_line():
    class Lookup(torch.nn.Embedding):
        def forward(self, ids):
            return super().forward(ids)

    module = Lookup(5, 2)
    taper("compile", export(module, (torch.tensor([0]),), "m.pt2"), "-o", "m.pte")
    for index in (5, -1):
        np.save("ids.npy", [index])
        message = failure("run", "m.pte", "-i", "ids.npy")
        assert f"index {index} is out of range" in message
        assert "return super().forward(ids)" in message


def test_a_baked_number_cannot_change():
    export(Lambda(lambda _, x, k: x * k), (torch.ones(1), 3), "m.pt2")
    taper("compile", "m.pt2", "-o", "m.pte")
    np.savez("call.npz", np.ones(1, np.float32), 4)
    assert "is 4, but export fixed it at 3" in failure("run", "m.pte", "-i", "call.npz")


def test_nothing_overwrites_what_it_reads(source, program, image, offset):
    Path("m.pt2").write_bytes(source.read_bytes())
    assert "would replace the model" in failure("compile", "m.pt2", "-o", "./m.pt2")
    Path("other").mkdir()
    for path in ("call.npz", "other/call.npz"):
        np.savez(path, image, offset)
    assert "would replace the input" in failure("run", program, "-i", "call.npz", "-o", ".")
    assert "one file" in failure("run", program, "-i", "call.npz", "other/call.npz", "-o", "out")


def test_a_failed_write_keeps_the_old_output(source):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    Path("out.pte").write_text("old")
    message = failure("compile", source, "-o", "out.pte", preexec_fn=limit_file_size)
    assert "cannot write" in message
    assert [path.read_text() for path in Path().iterdir()] == ["old"]
    assert "No such file" in failure("compile", source, "-o", "absent/out.pte")


def test_what_this_build_lacks(source):
    assert "no backend 'tpu'" in failure("compile", source, "-o", "m.pte", "--backend", "tpu")
    assert "no device 'tpu'" in failure("run", source, "--device", "tpu")
    assert "fp16" in failure("run", source, "--device", "reference", "--precision", "fp16")


def test_a_save_that_failed_is_not_blamed_on_aotinductor(source):
    for extra, advice in [("extra/a", "when it raises"), ("data/aotinductor/a.so", "AOTInductor")]:
        with zipfile.ZipFile(source) as old, zipfile.ZipFile("bad.pt2", "w") as new:
            for name in old.namelist():
                if "/models/" not in name:
                    new.writestr(name, old.read(name))
            new.writestr(f"scale/{extra}", "")
        assert advice in refusal_to_compile("bad.pt2")


@pytest.mark.parametrize("name", ["uint64", "float8_e8m0fnu"])
def test_a_dtype_that_taper_lacks_matters_only_if_it_is_used(name):
    odd = torch.ones(2).to(getattr(torch, name))
    export(Lambda(lambda _, x: x + 1, odd=odd), (torch.ones(2),), "unused.pt2")
    assert "[2, 2]" in taper("run", "unused.pt2").stdout
    export(Lambda(lambda m, x: x + m.odd.float(), odd=odd), (torch.ones(2),), "used.pt2")
    assert f"'odd' has the dtype {name}" in refusal_to_compile("used.pt2")
    export(Lambda(lambda _, x: x.float()), (odd,), "input.pt2")
    assert f"input 'inputs_0' has the dtype {name}" in refusal_to_compile("input.pt2")


@torch.library.custom_op("bad_input::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


def test_decomposing_is_not_advised_for_mutation_or_a_program(program):
    custom = torch.export.export(Lambda(lambda _, x: (double_(x), x + 1)[1]), (torch.ones(2),))
    torch.export.save(custom, "custom.pt2")
    torch.export.save(custom.run_decompositions({}), "functional.pt2")
    Path("m.pte").write_bytes(patched(program, b"aten::mul", b"aten::nul"))
    for file, op in [("custom.pt2", "double_"), ("functional.pt2", "double_"), ("m.pte", "nul")]:
        message = refusal_to_compile(file)
        assert op in message
        assert "run_decompositions" not in message
