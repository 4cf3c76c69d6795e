"""`dump-cmds` on configs as IREE writes them."""

import json
from pathlib import Path

import pytest
from harness import failure
from suites import bench

RUN = "iree_e2e_model_run_configs:run"
GENERATION = "iree_module_generation_configs:generation"
MODEL = "models:model"
FLAGS = ["dump-cmds", "--execution_benchmark_config", "config.json"]


def records():
    def leaf(id, **fields):
        return {"id": id, "name": id, "tags": [], "extra_flags": [], **fields}

    def composite(id, name, **fields):
        return {"composite_id": id, "name": name, "tags": [], "presets": [], **fields}

    target = {
        "target_backend": "CUDA",
        "target_architecture": "CUDA_SM80",
        "target_abi": "LINUX_GNU",
    }
    return {
        RUN: composite(
            "run",
            "Nét on a card",
            module_generation_config="generation",
            module_execution_config="execution",
            target_device_spec="device",
            input_data="zeros",
            run_flags=["--input=2xf32=0", "--device=cuda://${GPU_ID}"],
            tool="IREE_BENCHMARK_MODULE",
        ),
        GENERATION: composite(
            "generation",
            "Nét(tf) [x]",
            imported_model="imported",
            compile_config="compile",
            compile_flags=["--stats=${MODULE_DIR}/./s.json"],
        ),
        "iree_imported_models:imported": composite(
            "imported", "Nét(tf)", model="model", import_config="import"
        ),
        MODEL: leaf(
            "model",
            name="Nét",
            source_type="EXPORTED_TFLITE",
            entry_function="it's",
            source_url="https://example.com/n_1.0.tflite",
            input_types=["1xi8", "3xf32"],
        ),
        "iree_import_configs:import": leaf(
            "import",
            tool="TFLITE_IMPORTER",
            dialect_type="TOSA",
            import_flags=["--f=$ENTRY_FUNCTION"],
        ),
        "iree_compile_configs:compile": leaf("compile", compile_targets=[target]),
        "iree_module_execution_configs:execution": leaf("execution", loader="NONE", driver="CUDA"),
        "device_specs:device": leaf(
            "device",
            device_name="card",
            host_environment="LINUX_X86_64",
            architecture="CUDA_SM80",
            device_parameters=[],
        ),
        "model_input_data:zeros": leaf("zeros"),
    }


def write_config(*shards):
    packs = [{"root_obj": ["run"], "keyed_obj_map": shard} for shard in shards]
    stored = [{"index": k, "run_configs": pack} for k, pack in enumerate(packs)]
    Path("config.json").write_text(json.dumps({"card": {"shards": stored}}))


def changed(key, **fields):
    all = records()
    all[key].update(fields)
    return all


def commands(shard, *flags):
    write_config(shard)
    return json.loads(bench(*FLAGS, *flags, "--json").stdout)["benchmarks"][0]


def test_a_block():
    write_config(records())
    assert bench(*FLAGS, "--e2e_test_artifacts_dir=a b").stdout.split("\n") == [
        "################", "",
        "Execution Benchmark ID: run", "Name: Nét on a card", "Target Device: card", "Shard: 0 / 1",
        "",
        "Run Module:",
        "iree-benchmark-module '--module=a b/iree_module_N_t_tf___x_/module.vmfb' --input=2xf32=0"
        " --device=cuda://0",
        "",
        "Compile Module:",
        "iree-compile 'a b/iree_N_t_tf_.mlir' -o 'a b/iree_module_N_t_tf___x_/module.vmfb'"
        " '--stats=a b/iree_module_N_t_tf___x_/s.json'",
        "",
        "Import Model:",
        "iree-import-tflite 'a b/model_N_t.0.tflite' -o 'a b/iree_N_t_tf_.mlir' '--f=it'\"'\"'s'",
        "", "",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("root", "prefix"),
    [
        ("", ""),
        (".", ""),
        ("./a//b/../.", "a/b/../"),
        ("/", "/"),
        ("//a", "//a/"),
        ("///a/", "/a/"),
    ],
)
def test_the_folder_is_tidied_as_text(root, prefix):
    command = commands(records(), f"--e2e_test_artifacts_dir={root}")["compile"]
    assert command.split()[1] == f"{prefix}iree_N_t_tf_.mlir"


@pytest.mark.parametrize(
    ("url", "extension"),
    [
        ("https://example.com/a.mlir.tar.gz?x=y.z#f.g", ".mlir"),
        ("https://example.com/a.b;v=1.2", ".b"),
        ("gs://bucket/a.b;v", ".b_v"),
        ("https://example.com/folder.d/", ".d"),
        ("https://example.com/..hidden.x", ".x"),
        ("https://example.com/a.b.", ""),
        ("https://example.com", ""),
    ],
)
def test_the_extension_of_a_source(url, extension):
    source = commands(changed(MODEL, source_url=url))["import"].split()[1]
    assert source == f"model_N_t{extension}"


def test_the_later_layout_gets_its_inputs_from_the_model():
    run = commands(changed(RUN, run_flags=["--cost=$$1", "--$left"]))["run"]
    assert run.endswith(" '--cost=$1' '--$left' --input=1xi8=0 --input=3xf32=0")


def test_the_first_record_under_a_key_stands():
    write_config(records(), changed(RUN, name="later"))
    assert bench(*FLAGS).stdout.count("Name: Nét on a card") == 2


@pytest.mark.parametrize(
    ("shard", "message", "fails_when_left_out"),
    [
        (changed(RUN, run_flags=["--a=${NOPE}"]), "${NOPE}", False),
        (changed(RUN, run_flags=["$GPU_IDS"]), "$GPU_IDS", False),
        (changed(RUN, run_flags=["--a=${GPU_ID"]), "neither", False),
        (changed(RUN, run_flags=["--a=1$"]), "neither", False),
        (changed(GENERATION, compile_flags=["--a=/${MODULE_DIR}"]), "must come first", False),
        (changed(RUN, input_data="gone"), "model_input_data:gone", True),
        (changed(RUN, run_flags=[1]), "more than strings", True),
        (changed(MODEL, source_type="EXPORTED_TF"), "'EXPORTED_TFLITE'?", True),
        ({**records(), MODEL: {"id": "model", "name": "m"}}, "has no 'tags'", True),
    ],
)
def test_a_bad_config(shard, message, fails_when_left_out):
    write_config(shard)
    error = failure("bench", *FLAGS)
    assert error.startswith("error: config.json: ")
    assert message in error
    other = bench(*FLAGS, "--benchmark_id", "ru", status=int(fails_when_left_out))
    assert other.stdout == ("" if fails_when_left_out else "\n")
