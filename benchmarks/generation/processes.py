"""Runs and measures the engines' processes."""

import shlex
import subprocess
import tempfile
import time

Command = list[object]


def spelled(command: Command) -> list[str]:
    return list(map(str, command))


def output_of(*command: object) -> str:
    """Its standard output. The rest is shown only if it fails."""
    words = spelled(list(command))
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode != 0:
        raise SystemExit(f"{done.stderr[-4000:]}\nerror: this failed: {shlex.join(words)}")
    return done.stdout


def peak_bytes(command: Command) -> int:
    """By GNU time, since a child of this process would start with this one's peak."""
    with tempfile.NamedTemporaryFile("r") as report:
        output_of("time", "--format=%M", f"--output={report.name}", *command)
        return 1024 * int(report.read())


def seconds_to_first_output(command: Command) -> float:
    start = time.perf_counter()
    with subprocess.Popen(
        spelled(command),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdout
        process.stdout.read(1)
        seconds = time.perf_counter() - start
        process.stdout.read()
    if process.returncode != 0:
        raise SystemExit(f"error: this failed: {shlex.join(spelled(command))}")
    return seconds
