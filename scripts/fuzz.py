"""Fuzzes each reader with libFuzzer, from the small files that lie in some folders.

Corpora grow in WORK/corpus, and last from run to run. What crashes or hangs goes to WORK/found.
"""

import argparse
import hashlib
import io
import os
import random
import re
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parent.parent
TAPER = ROOT / "build" / "taper"
FUZZER = ROOT / "build-fuzz" / "taper_fuzz"
READERS = ("program", "xnnpack", "vulkan", "weights", "archive", "tensors", "run", "bench")
LARGEST_SEED = 64 << 10
MOST_SEEDS = 800
# The programs from which pairs of files are made.
PAIRED = 30
# A fault that is run again by itself shows where its memory was allocated.
QUICK_ASAN = {"ASAN_OPTIONS": "malloc_context_size=2:quarantine_size_mb=32"}


def zipped(**entries: bytes) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def seeds_in(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each with its reader."""
    content = path.read_bytes()
    if content[4:8] == b"ET12" or content[4:7] == b"BP0":
        payloads = {"xnnpack": b"XnnpackBackend", "vulkan": b"VulkanBackend"}
        yield next((name for name, mark in payloads.items() if mark in content), "program"), content
    elif path.suffix in (".npy", ".npz"):
        yield "tensors", content
    elif path.suffix in (".toml", ".json") and re.search(rb"benchmarks|obj_map|\[models", content):
        yield "bench", content
    elif path.suffix == ".pt2":
        yield "archive", content
        for name in (archive := zipfile.ZipFile(path)).namelist():
            if (entry := archive.read(name)).startswith(b"PK"):
                yield "tensors", entry


def pairs_from(program: bytes) -> Iterator[tuple[str, bytes]]:
    """The program with its weights in a .ptd, and a run with the program or its ETRecord."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "given").write_bytes(program)
        for command in (
            "compile given -o program --weights-out weights --etrecord record",
            "run program --weights weights --etdump dump --repeat 2",
        ):
            if subprocess.run(
                [TAPER, *command.split()], cwd=folder, capture_output=True
            ).returncode:
                return
        made = {path.name: path.read_bytes() for path in folder.iterdir()}
    yield "weights", zipped(program=made["program"], weights=made["weights"])
    yield "run", zipped(program=made["program"], dump=made["dump"])
    yield "run", zipped(program=made["record"], dump=made["dump"])


def gather_seeds(folders: list[Path], corpus: Path) -> None:
    seeds: dict[str, set[bytes]] = defaultdict(set)
    for path in (path for folder in folders for path in folder.rglob("*")):
        try:
            if path.is_file() and path.stat().st_size <= LARGEST_SEED:
                for reader, content in seeds_in(path):
                    seeds[reader].add(content)
        except (OSError, zipfile.BadZipFile, NotImplementedError):
            continue  # Tests damage files on purpose.

    def some(reader: str, count: int) -> list[bytes]:
        return random.Random(0).sample(sorted(seeds[reader]), min(count, len(seeds[reader])))

    for program in some("program", PAIRED) + some("vulkan", PAIRED):
        for reader, content in pairs_from(program):
            seeds[reader].add(content)
    for reader in READERS:
        (corpus / reader).mkdir(parents=True, exist_ok=True)
        for content in some(reader, MOST_SEEDS):
            (corpus / reader / hashlib.sha1(content).hexdigest()).write_bytes(content)


def fuzz(reader: str, work: Path, seconds: int) -> bool:
    """Returns whether it found nothing."""
    found = work / "found" / reader
    found.mkdir(parents=True, exist_ok=True)
    flags = {
        "max_total_time": seconds,
        "max_len": 2 * LARGEST_SEED,
        "mutate_depth": 2,
        "timeout": 20,
        "malloc_limit_mb": 512,
        "artifact_prefix": f"{found}/",
        "entropic_scale_per_exec_time": 1,
        "print_final_stats": 1,
        "print_funcs": 0,
    }
    command: list[str | Path] = [
        FUZZER,
        f"--reader={reader}",
        *(f"-{key}={value}" for key, value in flags.items()),
    ]
    log = work / f"{reader}.log"
    with log.open("wb") as output:
        status = subprocess.run(
            [*command, work / "corpus" / reader], stderr=output, env=os.environ | QUICK_ASAN
        ).returncode
    runs = re.findall(rb"number_of_executed_units: (\d+)", log.read_bytes())
    verdict = "nothing found" if status == 0 else f"FAULT, see {log}"
    print(f"{reader}: {int(runs[-1]) if runs else 0} runs, {verdict}", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("folders", type=Path, nargs="*", help="where to look for seeds")
    parser.add_argument("--reader", action="append", choices=READERS, help="default: all")
    parser.add_argument("--seconds", type=int, default=600, help="for each reader")
    arguments = parser.parse_args()
    gather_seeds(arguments.folders, arguments.work / "corpus")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = pool.map(
            lambda reader: fuzz(reader, arguments.work, arguments.seconds),
            arguments.reader or READERS,
        )
        return 0 if all(list(clean)) else 1


if __name__ == "__main__":
    sys.exit(main())
