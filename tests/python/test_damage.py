"""Damaged files, endless programs, and writes that are cut short."""

import json
import random
import signal
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from harness import BUILD, Lambda, export, failure, taper

GAIN = np.float32([1, 2, 3]).tobytes()


def with_other_gain(path, name):
    Path(name).write_bytes(path.read_bytes().replace(GAIN, np.float32([1, 5, 3]).tobytes()))
    return name


@pytest.mark.parametrize("backend", ["portable", "xnnpack", "vulkan"])
def test_no_damaged_copy_runs(source, backend):
    taper("compile", source, "-o", "good.pte", "--backend", backend)
    good, generator = Path("good.pte").read_bytes(), random.Random(0)
    for _ in range(100):
        start, length = generator.randrange(len(good)), generator.choice([1, 4, 64, 512])
        damaged = good[:start] + generator.randbytes(length * generator.randrange(3))
        damaged += good[start + length :]
        if not damaged.startswith(good):
            Path("bad.pte").write_bytes(damaged)
            failure("run", "bad.pte")


def test_a_changed_weight_is_noticed_in_each_kind_of_file(source, program):
    taper("compile", source, "-o", "apart.pte", "--weights-out", "good.ptd")
    for words, cause in [
        ([with_other_gain(program, "bad.pte")], "bad.pte: it is damaged: bytes 0 to"),
        (
            ["apart.pte", "--weights", with_other_gain(Path("good.ptd"), "bad.ptd")],
            "bad.ptd: it is",
        ),
        ([with_other_gain(source, "bad.pt2")], "weight_0' is damaged"),
    ]:
        assert cause in failure("run", *words)
        assert cause in failure("compile", *words, "-o", "out.pte")
        taper("run", *words, "--no-verify")
    assert not Path("out.pte").exists()
    for command in "inspect", "ops":
        assert "checksum" in failure(command, "bad.pte", "--json")
        taper(command, "bad.pte", "--json", "--no-verify")
    assert "is damaged" in failure("check", program, "--against", "bad.pt2")
    taper("check", "bad.pte", "--against", "bad.pt2", "--no-verify")


def test_check_fails_a_damaged_file_and_shows_where(source, program):
    with_other_gain(program, "bad.pte")
    report = json.loads(taper("check", "bad.pte", "--against", source, "--json", status=1).stdout)
    assert "checksum" in report["damage"]
    assert "aten.mul" in report["methods"][0]["faults"][0]["operator"]
    assert "The file is damaged" in taper("check", "bad.pte", status=1).stdout


def test_an_endless_loop_and_a_vast_tensor_are_refused():
    spin = Lambda(lambda _, x: torch.while_loop(lambda y: y > 0, lambda y: (y * 1,), (x,)))
    export(spin, (torch.tensor(0.0),), "spin.pt2")
    np.save("one.npy", np.float32(1))
    assert "limit of 1000 iterations" in failure(
        "run", "spin.pt2", "-i", "one.npy", "--loop-limit=1000"
    )
    assert "limit of 10000000 iterations" in failure("run", "spin.pt2", "-i", "one.npy")

    for size, flags, limit in (2**42, [], ""), (2**22, ["--memory-limit", "8MiB"], "is 8 MiB"):
        export(Lambda(lambda _, x, n=size: x.expand(n).sin()), (torch.tensor(1.0),), "vast.pt2")
        message = failure("run", "vast.pt2", "-i", "one.npy", *flags)
        assert "MiB of memory" in message
        assert limit in message


def test_a_pickle_that_holds_itself_is_refused(source):
    for name, pickle in {
        "list": b"]q\x00(" + b"h\x00" * 50_000 + b"e.",
        "dict": b"}q\x00X" + struct.pack("<I", 10**5) + b"k" * 10**5 + b"h\x00s.",
    }.items():
        with zipfile.ZipFile("inputs.pt", "w") as inner:
            inner.writestr("archive/data.pkl", pickle)
        with zipfile.ZipFile(source) as good, zipfile.ZipFile(name, "w") as bad:
            for entry in good.namelist():
                is_inputs = "sample_inputs" in entry
                bad.writestr(
                    entry, Path("inputs.pt").read_bytes() if is_inputs else good.read(entry)
                )
        assert "contain themselves" in failure("run", name)


@pytest.mark.parametrize("zip64_from", [2**31, 0])
def test_an_archive_of_many_directories_is_refused(source, monkeypatch, zip64_from):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", zip64_from)
    with zipfile.ZipFile(source) as good, zipfile.ZipFile("bad.pt2", "w") as bad:
        for entry in good.namelist():
            bad.writestr(entry, good.read(entry))
    content = Path("bad.pt2").read_bytes()
    # With Zip64's locator before it, the closing record need not say where the directory is.
    ending = content[-22:] if zip64_from else content[-42:-6] + b"\xff" * 4 + content[-2:]
    Path("bad.pt2").write_bytes(content + ending * 500)
    assert "has 501 directories" in failure("run", "bad.pt2")


def test_json_that_unfolds_past_the_memory_limit_is_refused(source):
    with (
        zipfile.ZipFile(source) as good,
        zipfile.ZipFile("bad.pt2", "w", zipfile.ZIP_DEFLATED) as bad,
    ):
        for entry in good.namelist():
            content = good.read(entry)
            if entry.endswith("models/model.json"):
                content = b'{"more":[' + b"0," * 2**20 + b"0]," + content[1:]
            bad.writestr(entry, content)
    taper("run", source, "--memory-limit", "8MiB")
    taper("run", "bad.pt2", "--memory-limit", "64MiB")
    assert "limit is 8 MiB" in failure("run", "bad.pt2", "--memory-limit", "8MiB")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_a_kill_while_writing_leaves_the_old_output(how):
    export(torch.nn.Linear(8192, 8192), (torch.ones(1, 8192),), "large.pt2")
    Path("out").mkdir()
    (old := Path("out/model.pte")).write_text("old")
    # Under nohup it would inherit an ignored SIGHUP.
    command = ["env", "--default-signal", BUILD / "taper", "compile", "large.pt2", "-o", old]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not any(Path("out").glob(".taper-*")):
            pass
        process.send_signal(how)
    assert process.returncode == -how
    assert old.read_text() == "old"
    assert how == signal.SIGKILL or list(Path("out").iterdir()) == [old]
    Path("large.pt2").unlink()
