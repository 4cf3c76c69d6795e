"""Choosing the Vulkan device on the command line, and what happens without one."""

import json
import os

import numpy as np
import pytest
import torch
from harness import Lambda, assert_match, export, failure, pytorch_results, run, taper


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    """A linear layer, a sort, which the GPU lacks, and a view and a multiple of the result."""
    torch.manual_seed(0)
    module = Lambda(
        lambda self, x: self.linear(x).sort().values.t() * 2, linear=torch.nn.Linear(64, 8)
    )
    call = (torch.randn(2, 64),)
    source = export(module, call, tmp_path_factory.mktemp("layer") / "layer.pt2")
    return source, [call], [pytorch_results(module, call)]


def with_variables(**variables):
    return {"env": {**os.environ, **variables}}


def test_the_tests_do_run_under_the_validation_layer(source):
    done = taper("run", source, "--device", "vulkan", **with_variables(VK_LOADER_DEBUG="layer"))
    assert 'Insert instance layer "VK_LAYER_KHRONOS_validation"' in done.stderr


def test_nodes_that_the_gpu_lacks_run_on_the_cpu_and_each_dispatch_is_timed(layer, tmp_path):
    source, calls, expected = layer
    results, report = run(source, calls, tmp_path, "--device", "vulkan:0", "--profile")
    assert_match(results, expected)
    assert report["device"] == "vulkan:0"
    assert set(report["nodes"]) == {"cpu", "vulkan"}
    [matmul] = [row for row in report["profile"] if row["kernel"].startswith("matmul")]
    assert matmul["ms"] > 0
    assert "linear" in matmul["source"]


def test_fp16_rounds_the_weights(layer, tmp_path):
    source, calls, [[expected]] = layer
    [[result]], _ = run(source, calls, tmp_path, "--device", "vulkan", "--precision", "fp16")
    assert result.dtype == np.float32
    assert 1e-5 < np.abs(result - expected).max() < 4e-3


def test_a_vulkan_program_does_not_go_to_a_software_driver_by_itself(layer, tmp_path):
    source, calls, expected = layer
    taper("compile", source, "-o", "gpu.pte", "--backend", "vulkan")
    described = json.loads(taper("devices", "--json").stdout)["devices"][1]["description"]
    results, report = run("gpu.pte", calls, tmp_path)
    assert_match(results, expected)
    assert report["device"] == ("cpu" if "in software" in described else "vulkan")
    assert_match(run("gpu.pte", calls, tmp_path, "--device", "vulkan")[0], expected)


def test_without_a_driver_all_else_works(layer, tmp_path):
    source, _, _ = layer
    no_driver = with_variables(VK_DRIVER_FILES=str(tmp_path / "absent.json"))
    message = failure("run", source, "--device", "vulkan", **no_driver)
    assert "there is no Vulkan driver" in message
    assert "help: install" in message
    assert "vulkan" not in taper("devices", **no_driver).stdout
    taper("compile", source, "-o", "gpu.pte", "--backend", "vulkan", **no_driver)
    assert json.loads(taper("run", "gpu.pte", "--json", **no_driver).stdout)["device"] == "cpu"


@pytest.mark.parametrize(
    ("device", "message"),
    [
        ("vulkan:99", "there is no Vulkan device 99"),
        ("vulkan:", "there is no device 'vulkan:'"),
        ("vulkan:-1", "there is no device 'vulkan:-1'"),
        ("vulkan0", "there is no device 'vulkan0'"),
    ],
)
def test_a_device_that_is_not_there(source, device, message):
    assert message in failure("run", source, "--device", device)


def test_pipelines_are_cached_in_the_users_cache_folder(source, tmp_path):
    taper("run", source, "--device", "vulkan", **with_variables(XDG_CACHE_HOME=str(tmp_path)))
    assert len(list((tmp_path / "taper").glob("vulkan-*.cache"))) == 1


def test_the_switch_for_cooperative_matrices_is_checked(source):
    mistyped = with_variables(TAPER_COOPERATIVE_MATRICES="off")
    for words in [("devices",), ("run", source, "--device", "vulkan")]:
        assert "TAPER_COOPERATIVE_MATRICES must be 0 or 1" in failure(*words, **mistyped)
