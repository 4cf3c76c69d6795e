"""Files that release c45651a wrote still open.

`model.pt2` has a linear layer `fc`, a `cond`, the state `total`, and 2 to 8 rows. Each program was
compiled from it, and each dump is of a call on 3 rows. The check was against another `fc.weight`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import run, taper

ARCHIVE = Path(__file__).with_name("released") / "c45651a.tar.xz"
PROGRAMS = ["portable.pte", "xnnpack.pte", "vulkan.pte"]


@pytest.fixture(autouse=True)
def _unpacked(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)


def method_of(file, dump):
    flag = ["--etrecord"] if file.endswith(".etrecord") else []
    done = taper("inspect", *flag, file, "--etdump", dump, "--json")
    assert done.stderr == ""
    (method,) = json.loads(done.stdout)["methods"]
    return method


@pytest.mark.parametrize("file", [*PROGRAMS, "model.pt2", "portable.etrecord", "vulkan.etrecord"])
def test_a_dump_attaches_to_its_program_and_record(file):
    method = method_of(file, Path(file).stem + ".etdump")
    timed = [node for node in method["nodes"] if node.get("typical_ms", 0) > 0]
    assert any("sum" in node["operator"] for node in timed)
    if file != "xnnpack.pte":  # That release dumped no time for the calls in its delegates.
        assert "fc" in {node.get("module") for node in timed}


@pytest.mark.parametrize("file", PROGRAMS)
def test_a_program_runs_as_its_source_does(file, tmp_path):
    calls = [(np.full((3, 6), fill, np.float32),) for fill in (1, -1)]
    results, _ = run(file, calls, tmp_path)
    expected, _ = run("model.pt2", calls, tmp_path)
    np.testing.assert_allclose(results, expected, rtol=1e-5)


def test_a_checks_dump_marks_the_wrong_node():
    nodes = method_of("portable.pte", "check.etdump")["nodes"]
    assert [node["module"] for node in nodes if node.get("first_wrong")] == ["fc"]


def test_results_are_compared_and_charted():
    done = taper("bench", "compare", "results.json", "results.json", "--json")
    (entry,) = json.loads(done.stdout)["entries"]
    assert (entry["name"], entry["change"]) == ("gated [portable] default @ cpu", 0)
    taper("bench", "report", "results.json")
    assert entry["name"] in Path("report.html").read_text()
