"""Suites and results for the tests of `taper bench`, none of which relies on a real time."""

import json
import statistics
from pathlib import Path

from harness import taper

QUICK = "repetitions = 2\nseconds = 0\nwarm_up = 0\n"
STEADY = [9.9, 10, 10.1] * 3
MARKUP = "</script><img src=x onerror=alert(1)> `a` | @b"


def quoted(value):
    """As TOML: text, or a list of texts."""
    if isinstance(value, list):
        return "[" + ", ".join(map(quoted, value)) + "]"
    return json.dumps(str(value), ensure_ascii=False)


def write_suite(text, path="suite.toml"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text)
    return path


def bench(*arguments, **options):
    return taper("bench", *arguments, **options)


def listed(suite, *flags):
    return json.loads(bench("list", suite, *flags, "--json").stdout)["entries"]


def names_in(results):
    return [benchmark["info"]["name"] for benchmark in results["benchmarks"]]


def run_beside_bad_program(config):
    """Runs m.pt2 as `config` compiles it, and as bad.pte. Returns what passed, and what failed."""
    copy = quoted(["sh", "-c", 'cp bad.pte "$3"', "sh"])
    write_suite(f'{QUICK}[models.m]\nsource = "m.pt2"\n[compile.bad]\ncommand = {copy}\n{config}')
    bench("run", "suite.toml", "-o", "results.json", status=1)
    results = json.loads(Path("results.json").read_text())
    [name], [failure] = names_in(results), results["failures"]
    return name, failure


def benchmark(name, milliseconds, model="net", machine="a machine"):
    """In IREE's layout, from the time of each repetition."""
    times = [1e6 * time for time in milliseconds]
    spread = statistics.stdev(times) if len(times) > 1 else 0
    rows = [{"run_type": "iteration", "real_time": time} for time in times]
    return {
        "info": {
            "name": name,
            "model_name": model,
            "run_config_id": f"id of {name}",
            "device_info": {"model": machine},
        },
        "metrics": {
            "real_time": {"mean": statistics.mean(times), "stddev": spread, "unit": "ns"},
            "host_memory": {"peak": 2**20 * len(name)},
            "raw_data": {"benchmarks": [*rows, {"run_type": "aggregate"}]},
        },
    }


def scaled(times, factor):
    return [time * factor for time in times]


def failed(name, message, model="net"):
    return {"info": benchmark(name, [1], model)["info"], "message": message}


def write_results(path, benchmarks, commit="abc", **more):
    Path(path).write_text(json.dumps({"commit": commit, "benchmarks": benchmarks, **more}))
    return path
