"""The commands as people use them."""

import json
import shlex
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import BUILD, ROOT, Lambda, export, failure, taper

EXPECTED = [[10, 22, 36], [43, 58, 75]]


def save_version(version):
    def save(path, array):
        with Path(path).open("wb") as file:
            np.lib.format.write_array(file, array, version)

    return save


@pytest.mark.parametrize(
    "save",
    [
        np.save,
        lambda path, array: np.save(path, np.asfortranarray(array)),
        lambda path, array: np.save(path, array.astype(array.dtype.newbyteorder(">"))),
        lambda path, array: np.save(path, array.astype(array.dtype.newbyteorder(">"), order="F")),
        save_version((2, 0)),
        save_version((3, 0)),
    ],
    ids=["plain", "fortran", "big-endian", "big-endian fortran", "version 2", "version 3"],
)
def test_npy_files_in_any_form(program, image, offset, save):
    save("image.npy", image)
    save("offset.npy", offset)
    taper("run", program, "-i", "image.npy", "-i", "offset.npy", "-o", "new/folder")
    assert np.load("new/folder/output0.npy").tolist() == EXPECTED
    assert np.load("new/folder/output1.npy")[()] == 210


def test_npz_files_by_name_or_else_in_order(program, image, offset):
    np.savez("named.npz", offset=offset, image=image)
    np.savez("ordered.npz", z=image, a=offset)
    np.savez_compressed("compressed.npz", np.asfortranarray(image), offset.astype(">i8"))
    Path("compressed.npz").rename("no extension é")
    files = ["named.npz", "ordered.npz", "no extension é"]
    taper("run", program, "-i", *files, "-o", "out")
    for name in files:
        with np.load(Path("out", name)) as results:
            assert results.files == ["output0", "output1"]
            assert results["output0"].tolist() == EXPECTED


def test_flags_may_come_before_the_model(program, image, offset):
    np.savez("call.npz", image, offset)
    assert "[210]" in taper("run", "-i", "call.npz", program).stdout


def test_outputs_are_summarized_without_a_folder(program, image, offset):
    np.savez("call.npz", image, offset)
    lines = taper("run", program, "-i", "call.npz").stdout.splitlines()
    assert lines[:2] == [
        "output0: float32[2, 3]  [10, 22, 36, 43, 58, 75]",
        "output1: int64[]  [210]",
    ]


def test_without_inputs_it_says_which_it_uses(source, program):
    stored = taper("run", source)
    assert "stored in the file" in stored.stderr
    assert "[2, 3, 4, 2, 3, 4]" in stored.stdout
    first, second = taper("run", program), taper("run", program)
    assert "random" in first.stderr
    assert first.stdout.splitlines()[:2] == second.stdout.splitlines()[:2]


def test_stored_inputs_keep_their_nesting_strides_and_numbers():
    module = Lambda(lambda _, batch, k: batch["x"][0] * k + batch["y"])
    inputs = ({"x": [torch.arange(6.0).view(2, 3).t()[1:]], "y": torch.tensor(True)}, 1000)
    assert "[1001, 4001, 2001, 5001]" in taper("run", export(module, inputs, "m.pt2")).stdout


def test_the_run_report(program):
    report = json.loads(taper("run", program, "--json", "--threads", 3, "--repeat", 5).stdout)
    times = ["load_ms", "first_ms", "median_ms", "min_ms", "p90_ms"]
    assert list(report) == ["device", "threads", *times, "peak_mib", "nodes", "passes", "cpu_ms"]
    assert (report["device"], report["threads"], report["nodes"]) == ("cpu", 3, {"cpu": 6})
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p90_ms"]
    assert report["passes"] == 5
    assert list(json.loads(taper("run", program, "--json").stdout)) == list(report)[:-2]


def test_source_lines_survive_compiling_unless_stripped(source, program):
    line = "return image * self.gain + offset"
    assert line in taper("run", program, "--profile").stdout
    report = json.loads(taper("compile", source, "-o", "bare.pte", "--strip", "--json").stdout)
    assert report["file_bytes"] == Path("bare.pte").stat().st_size
    assert b"conftest" not in Path("bare.pte").read_bytes()
    assert line not in taper("run", "bare.pte", "--profile").stdout
    np.save("one.npy", 1)
    assert "image: float32[2, 3]" in failure("run", "bare.pte", "-i", "one.npy")


def test_compiling_is_reproducible_and_takes_a_repacked_archive(source, program):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile("m", "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    taper("compile", "m", "-o", "again.pte")
    assert Path("again.pte").read_bytes() == program.read_bytes()


def test_further_methods(source):
    other = export(Lambda(lambda _, x: x.new_full((1,), 7) + 0 * x), (torch.ones(1),), "other.pt2")
    taper("compile", "--method", f"seven={other}", source, "-o", "both.pte")
    assert "[7]" in taper("run", "both.pte", "-m", "seven").stdout
    assert "float32[2, 3]" in taper("run", "both.pte").stdout
    assert "the program has: forward, seven" in failure("run", "both.pte", "-m", "eight")


def test_empty_archives_call_a_model_without_inputs():
    counter = Lambda(lambda m: m.count.add_(1) * 1, count=torch.tensor(0))
    np.savez("call.npz")
    lines = taper("run", export(counter, (), "m.pt2"), "-i", "call.npz", "call.npz").stdout
    assert [line.split()[-1] for line in lines.splitlines()[:2]] == ["[1]", "[2]"]


def test_devices():
    names = [device["name"] for device in json.loads(taper("devices", "--json").stdout)["devices"]]
    assert names[:2] == ["cpu", "vulkan"]
    assert names[-1] == "reference"
    assert [line.split()[0] for line in taper("devices").stdout.splitlines()] == names


@pytest.mark.parametrize(
    "words",
    [
        "",
        "polish",
        "compile m.pt2",
        "run",
        "run m --threads 0",
        "run m --repeat x",
        "run m -o ''",
        "compile m -o n --method a=",
    ],
)
def test_usage_errors_exit_with_2(words):
    done = taper(*shlex.split(words), status=2)
    assert "--help" in done.stderr
    assert done.stdout == ""


def test_the_demo_reads_its_digits():
    digits = ROOT / "examples" / "digits"
    taper("compile", digits / "digits.pt2", "-o", "digits.pte")
    assert "int64[1]  [7]" in taper("run", "digits.pte", "-i", digits / "seven.npy").stdout
    for name, digit in {"two": 2, "four": 4, "seven": 7}.items():
        command = [BUILD / "read_digit", "digits.pte", digits / f"{name}.txt"]
        assert f"This is a {digit}" in subprocess.check_output(command, text=True)
