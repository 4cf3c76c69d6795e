"""`taper bench run`, and the commands that reproduce its entries."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, ROOT, failure, patched, taper
from suites import QUICK, bench, listed, names_in, quoted, write_suite

MODEL = '[models.scale]\nsource = "scale.pt2"\ninputs = "call.npz"\n'


@pytest.fixture(autouse=True)
def _files(_in_a_folder_of_its_own, source, image, offset, monkeypatch):
    shutil.copy(source, "scale.pt2")
    np.savez("call.npz", image=image, offset=offset)
    monkeypatch.setenv("REAL_TAPER", str(BUILD / "taper"))


def scripted(*names):
    command = [sys.executable, "-S", ROOT / "tests/python/scripted_runner.py"]
    return "".join(f"[run.{name}]\ncommand = {quoted([*command, name])}\n" for name in names)


def run(*flags, output="results.json", **options):
    done = bench("run", "suite.toml", "-o", output, *flags, **options)
    return json.loads(Path(output).read_text()), done


def log():
    return Path("log").read_text().split()


def modules():
    return {file: file.stat().st_mtime_ns for file in Path().glob("bench-artifacts/*/module.pte")}


def test_results_have_the_layout_of_iree():
    write_suite(QUICK + MODEL + "[run.two]\nthreads = 2\n[run.one]\nthreads = 1\ntags = 'serial'")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "first"], check=True)
    results, done = run()

    assert (
        results["commit"] == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    )
    assert names_in(results) == ["scale [portable] one @ cpu", "scale [portable] two @ cpu"]
    info, metrics = results["benchmarks"][0].values()
    assert info["run_config_id"] == listed("suite.toml")[1]["id"]
    assert info["bench_mode"] == ["one", "serial"]
    assert info["device_info"]["cpu_abi"] == os.uname().machine
    assert info["device_info"]["cores"] == len(os.sched_getaffinity(0))
    for key in ["real_time", "cpu_time", "load_time", "first_call_time"]:
        assert list(metrics[key]) == ["mean", "median", "stddev", "unit"]
        assert isinstance(metrics[key]["mean"], int)
    assert [row["report"]["threads"] for row in metrics["raw_data"]["benchmarks"]] == [1, 1]
    assert metrics["host_memory"]["peak"] > 0
    assert metrics["compilation_time_ms"] > 0
    assert [metrics["file_bytes"]] == [file.stat().st_size for file in modules()]
    assert done.stdout.split()[:3] == ["benchmark", "latency", "spread"]
    assert done.stderr == ""
    assert not Path("results.json.partial").exists()


def test_entries_take_turns_and_their_repetitions_are_summarized():
    write_suite(QUICK + MODEL + scripted("a", "b"))
    results, _ = run("--repetitions", 3, "--commit", "mine")
    assert log() == ["a", "b"] * 3
    assert results["commit"] == "mine"
    metrics = results["benchmarks"][0]["metrics"]
    assert metrics["real_time"] == {"mean": 2e6, "median": 2e6, "stddev": 1e6, "unit": "ns"}
    assert metrics["host_memory"]["peak"] == 3 * 2**20
    assert metrics["cpu_time"]["mean"] is None


@pytest.mark.parametrize("compiler", ["portable", "none"])
def test_no_repetition_waits_for_the_disk(compiler):
    write_suite(QUICK + MODEL + f"[compile.{compiler}]\n" + scripted("a"))
    results, _ = run("--repetitions", 3)
    rows = results["benchmarks"][0]["metrics"]["raw_data"]["benchmarks"]
    assert [row["report"]["from_disk"] for row in rows] == [0, 0, 0]


def test_a_model_with_no_inputs_runs_on_its_examples(program):
    models = f'[models.a]\nsource = "scale.pt2"\n[models.b]\nsource = {quoted(program)}\n'
    write_suite(QUICK + models + "[compile.portable]\n[compile.none]")
    results, _ = run()
    sizes = [benchmark["metrics"]["file_bytes"] for benchmark in results["benchmarks"]]
    assert sizes[::2] == [Path("scale.pt2").stat().st_size, program.stat().st_size]

    taper("run", program, "--examples-from", "scale.pt2", "-o", "out")
    assert np.load("out/output0.npy").tolist() == [[2, 3, 4]] * 2


def test_an_answer_is_checked_before_it_is_timed(image, offset):
    right = (image * [1, 2, 3] + offset).astype(np.float32)
    np.savez("right.npz", output1=offset.sum(), output0=right)
    np.savez("wrong.npz", right * np.float32(1.01), offset.sum())
    np.savez("short.npz", right)
    models = [
        ("right", "right", ""),
        ("wrong", "wrong", ""),
        ("short", "short", ""),
        ("allowed", "wrong", "tolerance = 0.02"),
    ]
    tables = [
        f'{MODEL.replace("scale]", name + "]")}expect = "{file}.npz"\n{more}\n'
        for name, file, more in models
    ]
    write_suite(QUICK + "".join(tables) + scripted("a"))
    results, done = run(status=1)

    assert [name.split()[0] for name in names_in(results)] == ["allowed", "right"]
    assert results["benchmarks"][0]["metrics"]["output_error"] == pytest.approx(0.01, rel=0.02)
    short, wrong = (failed["message"] for failed in results["failures"])
    assert "it wrote 2 outputs, and 1 are expected" in short
    assert "output0 of call.npz is wrong, to a tolerance of 0.0001" in wrong
    assert len(log()) == 4
    assert done.stderr.endswith("error: 2 of 4 entries failed\n")


def test_a_compiler_that_goes_wrong_is_caught_by_the_reference(program):
    gain = np.float32([1, 2, 3]).tobytes()
    Path("wrong.pte").write_bytes(patched(program, gain, np.float32([1, 2, 4]).tobytes()))
    command = quoted(["sh", "-c", 'cp wrong.pte "$3"', "sh"])
    write_suite(QUICK + MODEL + f"[compile.bad]\ncommand = {command}")
    results, _ = run(status=1)
    assert "[1, 2] is 80, not 75" in results["failures"][0]["message"]


def test_it_goes_on_after_any_failure():
    tables = (
        '[models.absent]\nsource = "gone.pt2"\nwith.run = "good"\ninputs = "call.npz"\n'
        + scripted("crashes", "mumbles", "good")
        + '[run.unknown]\ncommand = "no-such-program"\n'
    )
    write_suite(QUICK + MODEL + tables)
    for order, action in [("crashes.1", "crash"), ("mumbles.0", "mumble")]:
        Path(order).write_text(action)
    results, done = run(status=1)

    assert names_in(results) == ["scale [portable] good @ cpu"]
    absent, crashes, mumbles, unknown = (f["message"] for f in results["failures"])
    assert "gone.pt2" in absent
    assert re.search(r"died \(Segmentation fault\).*\n  \| last words", crashes)
    assert "'median_ms'" in mumbles
    assert "cannot start no-such-program" in unknown
    assert done.stdout.count(" failed") == 4


def test_an_entry_is_stopped_at_its_time_limit():
    write_suite(QUICK + MODEL + f"[compile.slow]\ncommand = {quoted(['sh', '-c', 'sleep 1000'])}")
    results, _ = run("--timeout", 0.2, status=1)
    assert "ran past the time limit: sh -c 'sleep 1000'" in results["failures"][0]["message"]


def test_shards_wait_for_one_build_of_their_module(program):
    script = f'echo built >> builds; until [ -e go ]; do sleep 0.1; done; cp {program} "$3"'
    compiler = f"[compile.slow]\ncommand = {quoted(['sh', '-c', script, 'sh'])}\n"
    write_suite(QUICK + MODEL + compiler + "[run.a]\n[run.b]")

    def start(shard):
        command = [BUILD / "taper", "bench", "run", "suite.toml", "--shard", shard]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    with start("0/2") as first:
        while not Path("builds").exists() and first.poll() is None:
            time.sleep(0.05)
        try:
            impatient = bench("run", "suite.toml", "--shard", "1/2", "--timeout", 0.2, status=1)
            second = start("1/2")
            note = second.stderr.readline()
        finally:
            Path("go").touch()
    assert "stayed locked past the time limit" in impatient.stderr
    assert "waiting for another run" in note
    assert (first.returncode, second.wait()) == (0, 0)
    assert Path("builds").read_text() == "built\n"


def test_a_module_that_another_run_replaces_is_not_timed():
    write_suite(QUICK + MODEL + scripted("a"))
    write_suite(QUICK + MODEL + "[compile.portable]\nflags = '--strip'", "other.toml")
    Path("a.1").write_text("run other.toml")
    results, _ = run(status=1)
    assert "another run has rebuilt" in results["failures"][0]["message"]


def test_a_file_in_a_flag_is_found_from_the_suite_and_counts_as_a_source(timed):
    flags = quoted(["--method", "other=./other.pt2"])
    text = f'{QUICK}[models.m]\nsource = "../scale.pt2"\n[compile.portable]\nflags = {flags}'
    suite, sizes = write_suite(text, "sub/suite.toml"), set()
    for other in ["scale.pt2", timed.source]:
        shutil.copy(other, "sub/other.pt2")
        bench("run", suite)
        sizes |= {file.stat().st_size for file in modules()}
    assert len(sizes) == 2


def test_a_program_with_external_weights():
    taper("compile", "scale.pt2", "-o", "bare.pte", "--weights-out", "bare.ptd")
    model = '[models.m]\nsource = "bare.pte"\nweights = "bare.ptd"\n'
    write_suite(QUICK + model + "[compile.none]\n[compile.portable]")
    results, _ = run()
    whole = sum(Path(file).stat().st_size for file in ["bare.pte", "bare.ptd"])
    assert results["benchmarks"][0]["metrics"]["file_bytes"] == whole


def test_results_of_runs_can_be_compared():
    """The runner's times grow by 1 ms with each repetition, until its log is removed."""
    write_suite(QUICK + MODEL + scripted("a"))
    run("--repetitions", 4, output="base.json")
    run("--repetitions", 4, output="slower.json")
    Path("log").unlink()
    run("--repetitions", 4, output="same.json")
    assert "+0.0%" in bench("compare", "base.json", "same.json").stdout
    assert "+160.0%" in bench("compare", "base.json", "slower.json", status=1).stdout


def test_artifacts_are_built_only_when_missing_or_stale(timed):
    write_suite(QUICK + '[models.m]\nsource = "scale.pt2"')
    run()
    first = modules()
    os.utime("scale.pt2")
    run()
    assert modules() == first

    [module] = first
    content = module.read_bytes()
    module.write_bytes(content[:100])
    run()
    assert module.read_bytes() == content

    write_suite(QUICK + '[models.m]\nsource = "scale.pt2"\n[compile.portable]\nflags = "--strip"')
    run()
    stripped = module.read_bytes()
    assert len(stripped) < len(content)

    shutil.copy(timed.source, "scale.pt2")
    run()
    assert module.read_bytes() != stripped


def test_three_shards_with_one_killed_and_resumed_merge_into_a_single_run():
    write_suite(QUICK + MODEL + scripted(*"abcdefg"))
    whole, _ = run()
    Path("log").unlink()

    Path("e.1").write_text("kill")
    bench("run", "suite.toml", "--shard", "1/3", "-o", "1.json", status=-signal.SIGKILL)
    assert log() == ["b", "e", "b"]
    assert not Path("1.json").exists()
    with Path("1.json.partial").open("a") as journal:
        journal.write('["cut short')
    for k in range(3):
        _, done = run("--shard", f"{k}/3", output=f"{k}.json")
        assert ("resuming, with 3 repetitions kept" in done.stderr) == (k == 1)
    assert sorted(log()) == sorted("abcdefg" * 2)

    def entries(results):
        pairs = [(b["info"], b["metrics"]["real_time"]) for b in results["benchmarks"]]
        return sorted(pairs, key=lambda pair: pair[0]["name"])

    merged = bench("merge-results", "0.json", "1.json", "2.json")
    assert merged.stderr == ""
    assert entries(json.loads(merged.stdout)) == entries(whole)


@pytest.mark.parametrize("flags", [["--fresh"], ["--commit", "another"], ["--seconds", "0.001"]])
def test_what_was_measured_otherwise_is_not_kept(flags):
    write_suite(QUICK + MODEL + scripted("a"))
    Path("a.1").write_text("kill")
    bench("run", "suite.toml", "-o", "results.json", status=-signal.SIGKILL)
    results, _ = run(*flags)
    assert results["benchmarks"][0]["metrics"]["real_time"]["mean"] == 2.5e6


def test_a_run_of_some_entries_keeps_what_the_others_have_measured():
    write_suite(QUICK + MODEL + scripted("a", "b"))
    Path("b.1").write_text("kill")
    bench("run", "suite.toml", "-o", "results.json", status=-signal.SIGKILL)
    run("--run", "b")
    assert "with 2 repetitions kept" in run()[1].stderr
    assert not Path("results.json.partial").exists()


def test_an_interrupt_ends_all_that_was_started():
    write_suite(QUICK + MODEL + scripted("a"))
    Path("a.1").write_text("interrupt")
    bench(
        "run",
        "suite.toml",
        status=-signal.SIGINT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    stat = Path("/proc", Path("grandchild").read_text(), "stat")
    for _ in range(300):
        try:
            if stat.read_text().split()[2] == "Z":
                break
        except OSError:
            break
        time.sleep(0.1)
    else:
        pytest.fail("it is still running")
    assert "resuming" in bench("run", "suite.toml").stderr


def test_progress_shows_on_a_terminal_or_on_request():
    write_suite(QUICK + MODEL)
    step = "[3/3] repetition 2 of scale [portable] default @ cpu"
    screen, terminal = os.openpty()
    command = [BUILD / "taper", "bench", "run", "suite.toml"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True, timeout=120)
    os.write(terminal, b"the end\n")
    with os.fdopen(screen, "rb") as shown:
        assert step in shown.readline().decode()
    os.close(terminal)
    assert bench("run", "suite.toml", "--progress").stderr.splitlines()[-1] == step
    assert bench("run", "suite.toml").stderr == ""


def test_results_do_not_replace_what_the_suite_reads():
    write_suite(QUICK + MODEL)
    for output in ["suite.toml", "scale.pt2", "call.npz"]:
        assert "would replace" in failure("bench", "run", "suite.toml", "-o", output)


@pytest.mark.parametrize(
    ("target", "message"),
    [("/proc/self/fd/1", "not a regular file"), ("gone", "a link to nothing")],
)
def test_results_do_not_replace_a_link(target, message):
    Path("link").symlink_to(target)
    assert message in failure("bench", "run", write_suite(QUICK + MODEL), "-o", "link")
    assert Path("link").is_symlink()


def test_the_shards_of_the_manual_run_under_gnu_parallel(tmp_path):
    [script] = re.findall(
        r"```sh\n(parallel .*?)```", (ROOT / "docs/benchmarks.md").read_text(), re.S
    )
    runs = "".join(f"[run.r{k}]\n" for k in range(7))
    write_suite(QUICK + MODEL + runs)
    path = f"{BUILD}:{os.environ['PATH']}"
    # All at once, so that they race for one module.
    script = script.replace("--jobs 1", "--jobs 3")
    subprocess.run(
        ["bash", "-ec", script], env={**os.environ, "PATH": path, "HOME": str(tmp_path)}, check=True
    )
    merged = json.loads(Path("results.json").read_text())
    assert sorted(names_in(merged)) == [entry["name"] for entry in listed("suite.toml")]


def test_pasted_commands_reproduce_a_benchmark_whatever_its_names():
    odd = """it's "a" $HOME `b` $(touch planted) \\ ; é*"""
    folder = Path(f"in {odd}")
    folder.mkdir()
    importer = folder / f"import {odd}"
    importer.write_text('#!/bin/sh\ncp scale.pt2 "$3/$1.pt2" && cp call.npz "$3/$1.npz"\n')
    importer.chmod(0o755)
    suite = write_suite(
        f"""{QUICK}
        [models.{quoted(odd)}]
        import = {quoted([f"./{importer.name}", odd])}
        source = {quoted(odd + ".pt2")}
        inputs = {quoted(odd + ".npz")}
        [compile.{quoted(odd)}]
        backend = "portable"
        flags = {quoted(["--constant", f"note={odd}"])}
        [run.{quoted(odd)}]
        threads = 1
        [devices.{quoted(odd)}]
        device = "reference"
        """,
        folder / "suite.toml",
    )
    bench("export-config", suite, "--execution_benchmark_config", "config.json")
    flags = ["--execution_benchmark_config", "config.json", "--e2e_test_artifacts_dir", f"-{odd}"]
    lines = bench("dump-cmds", *flags[:2], "=".join(flags[2:])).stdout.splitlines()
    for title in ["Import Model:", "Compile Module:", "Run Module:"]:
        output = subprocess.check_output(["sh", "-ec", lines[lines.index(title) + 1]])
    assert not Path("planted").exists()

    results = json.loads(bench("run", suite, "--json").stdout)
    measured = results["benchmarks"][0]["metrics"]["raw_data"]["benchmarks"][0]["report"]
    pasted = json.loads(output)
    assert list(pasted) == list(measured)
    for key in ["device", "threads", "nodes"]:
        assert pasted[key] == measured[key]
    assert (pasted["device"], pasted["threads"]) == ("reference", 1)
    [by_hand] = Path(f"-{odd}").glob("*/module.pte")
    [by_run] = modules()
    assert by_hand.read_bytes() == by_run.read_bytes()
    assert odd.encode() in by_hand.read_bytes()
