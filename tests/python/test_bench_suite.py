"""Suites: how their tables cross, what their mistakes say, and their configs."""

import hashlib
import json
from pathlib import Path

import pytest
from harness import ROOT, failure
from suites import bench, listed, write_suite

SUITE = """
[models.zebra]
source = "z.pt2"
tags = ["striped"]
inputs = "z.npz"

[models.ant]
source = "a.pt2"

[compile.portable]

[compile.half]
backend = "vulkan"
specs = { force_fp16 = true }
with.devices = "gpu"

[compile.onnx]
command = ["./convert"]
output = "model.onnx"
with.models = "striped"

[run.one]
threads = 1

[run.peer]
command = ["peer", "--fast"]
with = { compile = "onnx", devices = ["cpu"] }

[devices.cpu]
shards = 2

[devices.gpu]
device = "vulkan:1"
architecture = "aarch64"
"""
NAMES = [
    "zebra [portable] one @ cpu",
    "zebra [portable] one @ gpu",
    "zebra [half] one @ gpu",
    "zebra [onnx] peer @ cpu",
    "ant [portable] one @ cpu",
    "ant [portable] one @ gpu",
    "ant [half] one @ gpu",
]
MODEL = '[models.m]\nsource = "m.pt2"\n'


def names(suite, *flags):
    return [entry["name"] for entry in listed(suite, *flags)]


def composite(*parts):
    text = ":".join(f"{k}-{part}" for k, part in enumerate(parts))
    return hashlib.sha256(text.encode()).hexdigest()


def test_tables_cross_in_the_order_of_the_file():
    assert names(write_suite(SUITE)) == NAMES
    assert names(write_suite(MODEL)) == ["m [portable] default @ cpu"]


def test_a_suite_from_windows_is_the_same():
    Path("windows.toml").write_bytes(SUITE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert listed("windows.toml") == listed(write_suite(SUITE))


def test_ids_follow_from_names_alone():
    module = composite(composite("m", "import"), "portable")
    expected = composite(module, "default", "cpu", "inputs")
    assert bench("list", write_suite(MODEL)).stdout == f"{expected}  m [portable] default @ cpu\n"

    moved = '[models.other]\nsource = "o.pt2"\n[models.renamed]\nid = "m"\nsource = "new.pt2"'
    assert listed(write_suite(moved, "folder/suite.toml"))[1]["id"] == expected


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        (["--model", "striped"], [0, 1, 2, 3]),
        (["--compile", "half", "--compile", "onnx"], [2, 3, 6]),
        (["--model", "ant", "--device", "cpu"], [4]),
        (["--run", "peer"], [3]),
        (["--filter", r"^ant \[p.*gpu"], [5]),
        (["--filter", NAMES[2]], [2]),
        (["--shard", "0/2"], [0, 1, 4, 5]),
        (["--shard", "1/2"], [2, 3, 6]),
        (["--shard", "4/5"], []),
    ],
)
def test_filters_and_shards(flags, kept):
    assert names(write_suite(SUITE), *flags) == [NAMES[k] for k in kept]


def test_filters_that_can_choose_nothing_are_refused():
    suite = write_suite(SUITE)
    assert "did you mean 'zebra'?" in failure("bench", "list", suite, "--model", "zebar")
    assert "no entry passes" in failure("bench", "list", suite, "--benchmark_id", "xyz")
    assert names(suite, "--benchmark_id", listed(suite)[3]["id"][:12]) == [NAMES[3]]
    assert "not a regular expression" in failure("bench", "list", suite, "--filter", "(")
    for shard in ["3/3", "1", "1/0", "-1/2", "a/b", "1/2x", ""]:
        assert "0/3, 1/3" in bench("list", suite, f"--shard={shard}", status=2).stderr


@pytest.mark.parametrize(
    ("text", "line", "message", "help"),
    [
        ('[model.m]\nsource = "m.pt2"', 1, "unknown key 'model'", "'models'?"),
        (MODEL + "[run.r]\n\nthread = 2", 5, "unknown key 'thread' in [run.r]", "'threads'?"),
        (MODEL + 'expected = "y.npy"', 3, "unknown key 'expected'", "'expect'?"),
        ("warmup = 1\n" + MODEL, 1, "unknown key 'warmup'", "'warm_up'?"),
        (MODEL + "[compile.c]\nbackend = 'vulcan'", 4, "unknown backend 'vulcan'", "'vulkan'?"),
        (MODEL + "[compile.vulcan]", 3, "unknown backend 'vulcan'", "'vulkan'?"),
        (MODEL + "[devices.'cpu:3']", 3, "unknown device 'cpu:3'", "'cpu'?"),
        (MODEL + "timeout = 5", 3, "unknown key 'timeout'", "at the top"),
        ("[models.net_1.0]\nsource = 'm.pt2'", 1, "unknown key '0'", "needs quotes"),
        (MODEL + "[run.r]\nflags = '--threads 2'", 4, "with a space", "list of words"),
        (MODEL + "[devices.cuda]", 3, "unknown device 'cuda'", "cpu, vulkan"),
        (MODEL + "with.run = 'defualt'", 3, "name or tag 'defualt'", "'default'?"),
        (MODEL + "with.device = 'cpu'", 3, "unknown key 'device'", "'devices'?"),
        (MODEL + "[run.r]\nthreads = '2'", 4, "'threads' must be a whole number", ""),
        (MODEL + "[run.r]\nflags = ['--repeat', 2]", 4, "each in quotes", ""),
        (MODEL + "[run.r]\ncommand = []", 4, "names no program", ""),
        (MODEL + "[run.r]\ncommand = 'peer'", 1, "'inputs' is missing", "[run.r]"),
        (MODEL + "[run]\nthreads = 2", 4, "must be a table", "[run.NAME]"),
        (MODEL + "[compile.c]\ncommand = 'c'\noutput = '../x'", 5, "plain file name", ""),
        (MODEL + "[compile.c]\ncommand = 'c'\noutput = 'x.onnx'", 1, "no entry has", ".pte"),
        (MODEL + '[models.n]\nsource = "n.pt2"\nid = "m"', 5, "'m' is used twice", ""),
        ('[[models]]\nname = "m"', 1, "must be a table", "[models.NAME]"),
        ('[models."a\\nb"]\nsource = "m.pt2"', 1, "one line", ""),
        ("seconds = nan\n" + MODEL, 1, "'seconds' must be a number", ""),
        ("\n[models.m]", 2, "'source' is missing", ""),
        ("", 1, "no model", "[models.NAME]"),
        (MODEL + "source = 'again'", 3, "not valid TOML", ""),
    ],
)
def test_a_mistake_is_reported_at_its_line(text, line, message, help):
    error = failure("bench", "list", write_suite(text))
    assert error.startswith(f"error: suite.toml:{line}: ")
    assert message in error
    assert help in error


def test_too_many_entries_are_refused():
    runs = "".join(f"[run.r{k}]\n[devices.'vulkan:{k}']\n" for k in range(101))
    assert "over 10000 entries" in failure("bench", "list", write_suite(MODEL + runs))


def test_configs_have_the_layout_of_iree_and_the_shards_of_run():
    suite = write_suite(SUITE)
    flags = ["--execution_benchmark_config", "e.json", "--compilation_benchmark_config", "c.json"]
    bench("export-config", suite, *flags)
    execution = json.loads(Path("e.json").read_text())
    assert list(execution) == ["cpu", "gpu"]
    assert execution["gpu"]["host_environment"] == {"platform": "linux", "architecture": "aarch64"}
    for device, count in [("cpu", 2), ("gpu", 1)]:
        shards = execution[device]["shards"]
        assert [shard["index"] for shard in shards] == list(range(count))
        for k, shard in enumerate(shards):
            entries = listed(suite, "--device", device, "--shard", f"{k}/{count}")
            assert shard["run_configs"]["root_obj"] == [entry["id"] for entry in entries]
            assert shard["module_dir_paths"] == sorted(set(shard["module_dir_paths"]))

    compilation = json.loads(Path("c.json").read_text())
    pack = compilation["generation_configs"]
    records = [
        pack["keyed_obj_map"][f"iree_module_generation_configs:{id}"] for id in pack["root_obj"]
    ]
    assert len(records) == len(compilation["module_dir_paths"]) == 5
    assert records[1]["compile_flags"] == ["--backend", "vulkan", "--spec", "force_fp16=true"]

    dumped = json.loads(bench("dump-cmds", *flags, "--json").stdout)["benchmarks"]
    assert sorted(b["name"] for b in dumped if b["kind"] == "execution") == sorted(NAMES)
    assert [b["name"] for b in dumped[len(NAMES) :]] == [record["name"] for record in records]
    assert bench("dump-cmds", *flags[:2]).stdout == bench("dump-cmds", "--suite", suite).stdout


def test_a_config_does_not_replace_its_suite():
    suite = write_suite(SUITE)
    flags = ["--execution_benchmark_config", suite]
    assert "would replace the suite" in failure("bench", "export-config", suite, *flags)
    assert "is required" in bench("export-config", suite, status=2).stderr


def test_the_suite_of_the_project_has_every_peer():
    runs = {entry["run"] for entry in listed(ROOT / "benchmarks" / "suite.toml")}
    assert runs == {"taper", "executorch", "onnxruntime", "openvino", "ncnn", "mnn"}
