"""Times taper beside ONNX Runtime and OpenVINO, and its compiler beside stock ExecuTorch's.

Prints the tables of docs/performance.md. Exported models are kept, so later runs start sooner.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from models import MODELS
from numpy.typing import NDArray

Array = NDArray[Any]
Call = Callable[[list[Array]], Array]
T = TypeVar("T")

ROUNDS = 3
SECONDS_PER_ROUND = 1.0
# The peers report usage unless told not to.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1", "NNCF_CI": "1"}


def apart(function: Callable[..., T], *arguments: Any) -> T:
    """Calls it in a process of its own, so that no engine's threads outlive its turn."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def export(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    model = MODELS[name]()
    program = torch.export.export(model.module.eval(), model.inputs)
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(program, folder / "model.pt2")
    np.savez(folder / "call.npz", *(tensor.numpy() for tensor in model.inputs))
    np.save(folder / "expected.npy", model.module(*model.inputs).detach().numpy())


def convert_to_onnx(source: Path, target: Path) -> None:
    torch.onnx.export(torch.export.load(source), f=target, external_data=False, verbose=False)


def convert_to_openvino(source: Path, target: Path) -> None:
    import openvino

    model = openvino.convert_model(torch.export.load(source))
    openvino.save_model(model, target, compress_to_fp16=False)


def converted(convert: Callable[[Path, Path], None], target: Path) -> Path:
    if not target.exists():
        apart(convert, target.with_name("model.pt2"), target)
    return target


def check(result: Array, folder: Path) -> None:
    expected = np.load(folder / "expected.npy")
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-3 * np.abs(expected).max())


def load_onnxruntime(path: Path, threads: int) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    names = [argument.name for argument in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def load_openvino(path: Path, threads: int) -> Call:
    import openvino

    # Left alone, it picks bfloat16 where the processor has that.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    settings["ENABLE_HYPER_THREADING"] = True
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


def time_peer(load: Callable[[Path, int], Call], model: Path, threads: int) -> float:
    call, folder = load(model, threads), model.parent
    inputs = list(np.load(folder / "call.npz").values())
    check(call(inputs), folder)
    seconds: list[float] = []
    while sum(seconds) < SECONDS_PER_ROUND:
        start = time.perf_counter()
        call(inputs)
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds)


def run_taper(taper: Path, *arguments: object) -> dict[str, float]:
    report: dict[str, float] = json.loads(
        subprocess.check_output([taper, *map(str, arguments), "--json"])
    )
    return report


def time_taper(taper: Path, folder: Path, threads: int) -> dict[str, float]:
    command = ["run", folder / "model.pte", "-i", folder / "call.npz", "--threads", threads]
    once = run_taper(taper, *command, "--repeat", 1, "-o", folder / "out")
    check(np.load(folder / "out" / "call.npz")["output0"], folder)
    return run_taper(taper, *command, "--repeat", 1 + int(1e3 * SECONDS_PER_ROUND / once["min_ms"]))


def time_stock_lowering(source: Path) -> float:
    from executorch import exir

    def lower(program: torch.export.ExportedProgram) -> bytes:
        config = exir.EdgeCompileConfig(_check_ir_validity=False)
        return bytes(exir.to_edge(program, compile_config=config).to_executorch().buffer)

    lower(torch.export.export(torch.nn.ReLU(), (torch.ones(1),)))  # Finishes its lazy imports.
    start = time.perf_counter()
    source.with_name("stock.pte").write_bytes(lower(torch.export.load(source)))
    return time.perf_counter() - start


def print_header(*titles: str) -> None:
    print("\n| " + " | ".join(titles) + " |\n|---" + "|--:" * (len(titles) - 1) + "|")


def compare_calls(taper: Path, folders: list[Path], threads: int) -> None:
    print_header("Model", "taper", "ONNX Runtime", "OpenVINO", "Ratio", "Ready", "Peak MiB")
    ratios = []
    for folder in folders:
        run_taper(taper, "compile", folder / "model.pt2", "-o", folder / "model.pte")
        onnx = converted(convert_to_onnx, folder / "model.onnx")
        reports, peers = [], [float("inf")] * 2
        for _ in range(ROUNDS):
            reports.append(time_taper(taper, folder, threads))
            for k, load in enumerate((load_onnxruntime, load_openvino)):
                peers[k] = min(peers[k], apart(time_peer, load, onnx, threads))
        ours = min(report["median_ms"] for report in reports)
        ready = min(report["load_ms"] + report["first_ms"] for report in reports)
        ratios.append(min(peers) / ours)
        times = " | ".join(f"{ms:.3g}" for ms in (ours, *peers))
        start = f"{ready:.0f} | {reports[0]['peak_mib']:.0f}"
        print(f"| {folder.name} | {times} | {ratios[-1]:.2f} | {start} |", flush=True)
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


def compare_payloads(taper: Path, folders: list[Path], threads: int) -> None:
    print_header("Model", "Our payload", "OpenVINO's converter", "Ratio", "Compiling, s", "Ready")
    ratios = []
    for folder in folders:
        flags = ["-o", folder / "model.pte", "--backend", "openvino"]
        seconds = run_taper(taper, "compile", folder / "model.pt2", *flags)["compile_ms"] / 1e3
        theirs = converted(convert_to_openvino, folder / "model.xml")
        reports, peer = [], float("inf")
        for _ in range(ROUNDS):
            reports.append(time_taper(taper, folder, threads))
            peer = min(peer, apart(time_peer, load_openvino, theirs, threads))
        ours = min(report["median_ms"] for report in reports)
        ready = min(report["load_ms"] + report["first_ms"] for report in reports)
        ratios.append(peer / ours)
        figures = f"{ours:.3g} | {peer:.3g} | {ratios[-1]:.2f} | {seconds:.1f} | {ready:.0f}"
        print(f"| {folder.name} | {figures} |", flush=True)
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


def compare_compiling(taper: Path, folders: list[Path]) -> None:
    print_header("Model", "taper", "Stock", "Ratio", "Peak MiB")
    for folder in folders:
        seconds = []
        for _ in range(ROUNDS):
            (folder / "model.pte").unlink(missing_ok=True)
            start = time.perf_counter()
            report = run_taper(taper, "compile", folder / "model.pt2", "-o", folder / "model.pte")
            seconds.append(time.perf_counter() - start)
        ours, stock = statistics.median(seconds), apart(time_stock_lowering, folder / "model.pt2")
        figures = f"{ours:.2f} | {stock:.1f} | {stock / ours:.0f} | {report['peak_mib']:.0f}"
        print(f"| {folder.name} | {figures} |", flush=True)


def measure_profiling(taper: Path, folders: list[Path], threads: int) -> None:
    print_header("Model", "Cost of `--profile`")
    for folder in folders:
        flags = ["-i", str(folder / "call.npz"), "--threads", str(threads)]
        command = [str(taper.with_name("profile_benchmark")), str(folder / "model.pt2"), *flags]
        print(f"| {folder.name} | {float(subprocess.check_output(command)) - 1:.1%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    tables = ["calls", "openvino", "compiling", "profiling"]
    parser.add_argument("--tables", nargs="*", choices=tables, default=tables)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--taper", type=Path, default=Path("build/taper"))
    parser.add_argument("--folder", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    os.environ.update(NO_TELEMETRY, VIRTUAL_ENV=sys.prefix)

    folders = [options.folder / name for name in options.models]
    for folder in folders:
        if not (folder / "expected.npy").exists():
            apart(export, folder.name, folder)
    if "calls" in options.tables:
        compare_calls(options.taper, folders, options.threads)
    if "openvino" in options.tables:
        compare_payloads(options.taper, folders, options.threads)
    if "compiling" in options.tables:
        compare_compiling(options.taper, folders)
    if "profiling" in options.tables:
        measure_profiling(options.taper, folders, options.threads)


if __name__ == "__main__":
    main()
