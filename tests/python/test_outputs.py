"""No output loses a file, or shows a private one."""

import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
import taper as package
import torch
from harness import Lambda, export, failure, taper


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def test_python_saves_over_nothing_that_it_read_or_wrote(source, program):
    shutil.copy(source, "m.pt2")
    shutil.copy(program, "other.pte")
    Path("soft").symlink_to("other.pte")
    Path("hard").hardlink_to("other.pte")
    options = {"methods": {"other": "other.pte"}, "weights_out": "m.ptd", "etrecord": "m.record"}
    compiled = package.compile("m.pt2", **options)
    again, page = package.compile(compiled), package.inspect("other.pte")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for result, paths in [(compiled, before), (again, before), (page, ["other.pte", "hard"])]:
        for path in paths:
            with pytest.raises(package.InvalidArgumentError, match="would replace the model"):
                result.save(path)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_nothing_replaces_an_archive_whose_path_it_was_not_given(source, program):
    shutil.copy(source, "m.pt2")
    with pytest.raises(package.InvalidArgumentError, match="would replace the model"):
        package.compile(torch.export.load("m.pt2")).save("m.pt2")
    assert "would replace the model" in failure("compile", program, "-o", "m.pt2")
    assert Path("m.pt2").read_bytes() == source.read_bytes()


def test_a_run_writes_over_neither_its_model_nor_its_other_outputs(program):
    shutil.copy(program, "output1.npy")
    for arguments, message in [
        (("output1.npy", "-o", "."), "would replace the input"),
        (("output1.npy", "-o", "new/.."), "would replace the input"),
        ((program, "-o", ".", "--trace", "output0.npy"), "are both"),
    ]:
        assert message in taper("run", *arguments, status=1).stderr
    assert names(".") == ["output1.npy"]


@pytest.mark.parametrize("wanted", [0o600, 0o444, 0o775])
def test_a_replaced_file_keeps_its_mode_and_owner(source, program, image, offset, wanted):
    np.savez("call.npz", image, offset)
    Path("out").mkdir()
    owner = (12, 34) if os.getuid() == 0 else (os.getuid(), os.getgid())
    for path, write in {
        "a.pte": lambda: taper("compile", source, "-o", "a.pte"),
        "b.pte": lambda: package.compile(source).save("b.pte"),
        "c.html": lambda: package.inspect(program).save("c.html"),
        "out/call.npz": lambda: taper("run", program, "-i", "call.npz", "-o", "out"),
    }.items():
        Path(path).touch()
        Path(path).chmod(wanted)
        os.chown(path, *owner)
        write()
        status = Path(path).stat()
        assert (mode(path), status.st_uid, status.st_gid) == (wanted, *owner)
        assert status.st_size > 0


def test_a_new_file_has_the_usual_mode(source):
    Path("usual").touch()
    package.compile(source).save("m.pte")
    assert mode("m.pte") == mode("usual")


def test_a_folder_holds_the_outputs_of_one_model(program, image, offset):
    single = export(Lambda(lambda _, x: x + 1), (torch.ones(2, 3),), "single.pt2")
    for name in ("a.npz", "b"):
        with Path(name).open("wb") as file:
            np.savez(file, image, offset)
    taper("run", program, "-i", "a.npz", "b", "-o", "out")
    shutil.copy("out/a.npz", "out/golden.npz")
    np.savez("out/mine.npz", output0=image)
    np.save("out/output01.npy", image)
    Path("out/output7.npy").symlink_to("output01.npy")
    others = ["golden.npz", "mine.npz", "output01.npy", "output7.npy"]

    taper("run", program, "-i", "b", "-o", "out")
    assert names("out") == ["a.npz", "b", *others]
    taper("run", program, "-o", "out")
    assert names("out") == sorted([*others, "a.npz", "b", "output0.npy", "output1.npy"])
    failure("run", single, "-i", "a.npz", "-o", "out")
    assert "output1.npy" in names("out")
    assert "removed out/a.npz" in taper("run", single, "-o", "out").stderr
    assert names("out") == sorted([*others, "output0.npy"])


def test_an_earlier_output_stays_if_it_is_an_input():
    model = export(Lambda(lambda _, x: x + 1), (torch.ones(2),), "m.pt2")
    Path("out").mkdir()
    np.save("out/output1.npy", np.ones(2, np.float32))
    Path("input.npy").symlink_to("out/output1.npy")
    taper("run", model, "-i", "input.npy", "-o", "out")
    assert names("out") == ["output0.npy", "output1.npy"]
