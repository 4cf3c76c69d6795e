"""The folder that `make gpu-kit` leaves, run with no environment."""

import json
import shutil
import subprocess

import pytest
from harness import BUILD, ROOT

pytestmark = pytest.mark.xdist_group("gpu_kit")


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    """`taper_tests` has every test of `gpu_tests`, and is built already."""
    folder = tmp_path_factory.mktemp("gpu") / "a kit"
    programs = BUILD / "gpu_benchmark", BUILD / "taper_tests"
    subprocess.run([ROOT / "scripts/pack_gpu_kit.sh", *programs, folder], check=True)
    return folder


def run_kit(kit, folder, *flags):
    command = [kit / "run.sh", *flags]
    status = subprocess.run(command, cwd=folder, env={}, timeout=470, check=False).returncode
    report = json.loads((folder / "gpu-kit.json").read_text())
    return status, report, {part["name"]: part for part in report["parts"]}


def test_it_checks_and_times(kit, tmp_path):
    chosen = ["model/minilm", "scaling/decoder_int4", "test/VulkanKernels.NormsOfFlatData"]
    status, report, parts = run_kit(kit, tmp_path, "--tiny", "--only", " ".join(chosen))
    assert (status, report["verdict"], list(parts)) == (0, "passed", ["gpu", *chosen])
    assert report["software_driver"] == report["gpu"]["card"].startswith("llvmpipe")
    assert "libstdc++" not in report["fallback_libraries"]
    model, scaling, test = (parts[name] for name in chosen)
    assert [each["precision"] for each in model["results"]] == ["fp32", "fp16"]
    assert all(each["is_right"] and each["dispatches"] for each in model["results"])
    assert scaling["results"] or report["logical_cores"] == 1
    assert test["status"] == "passed"


def test_it_outlasts_its_programs(kit, tmp_path):
    broken = shutil.copytree(kit, tmp_path / "kit", ignore=shutil.ignore_patterns("gpu_tests"))
    (broken / "models").write_text("wrong\ncrash\nhang\n")
    (broken / "gpu_benchmark").write_text(
        r"""#!/bin/sh
        case $1 in
          --gpu) echo '{"is_software":false}' >"$3" ;;
          wrong) echo '{"is_right":false}' >"$3" ;;
          crash) printf '"a\\b"\033\377\nc\n'; kill -SEGV $$ ;;
          hang) trap '' TERM; sleep 1000 ;;
        esac"""
    )
    status, report, parts = run_kit(broken, tmp_path, "--seconds", "25", "--only", "model/*")
    assert (status, report["verdict"]) == (1, "failed")
    assert parts["model/wrong"]["reason"] == "a result is wrong"
    assert parts["model/crash"]["reason"] == "signal 11"
    assert parts["model/crash"]["log"] == '"a\\b"\nc'
    assert parts["model/hang"]["reason"] == "it did not end in 5 s"
