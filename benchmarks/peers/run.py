"""Stands in for `taper run`: times a peer on one call, or writes its answer."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import telemetry

from engines import PEERS


def resident_mib(field: str) -> float:
    words = Path("/proc/self/status").read_text().split()
    return int(words[words.index(f"{field}:") + 1]) / 1024


def milliseconds_of(work: Callable[[], object], seconds: float, least: int = 1) -> list[float]:
    """The time of each of as many calls as fill that time, and at least `least`."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < least:
        work()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("model", type=Path)
    parser.add_argument("-i", dest="call", type=Path, required=True, help="a .npz")
    parser.add_argument("-o", dest="folder", type=Path)
    parser.add_argument("--device", choices=["cpu"])
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--warm-up", type=float, default=0)
    parser.add_argument("--seconds", type=float, default=0)
    parser.add_argument("--json", action="store_true", help="the report is JSON either way")
    options = parser.parse_args()
    telemetry.turn_off()
    load = PEERS[options.peer](options.threads)
    inputs = list(np.load(options.call).values())

    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before, start = resident_mib("VmRSS"), time.perf_counter()
    call = load(options.model)
    report = {"load_ms": 1e3 * (time.perf_counter() - start)}
    [report["first_ms"]] = milliseconds_of(lambda: call(inputs), 0)
    if options.folder:
        np.savez(options.folder / options.call.name, *call(inputs))
        return

    milliseconds_of(lambda: call(inputs), options.warm_up)
    cpu_start = time.process_time()
    times = milliseconds_of(lambda: call(inputs), options.seconds)
    report |= {
        "cpu_ms": 1e3 * (time.process_time() - cpu_start) / len(times),
        "median_ms": statistics.median(times),
        "min_ms": min(times),
        "passes": len(times),
        "peak_mib": resident_mib("VmHWM") - before,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
