"""A small program, and a dump of its runs in which every time is planted."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from executorch import exir
from harness import ROOT, export, patched, taper


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4, bias=False)

    def forward(self, x):
        return torch.tanh(self.linear(x))


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.Sequential(Block(), Block(), Block())
        self.final_classification_head = torch.nn.Linear(4, 3, bias=False)

    def forward(self, image):
        return self.final_classification_head(self.blocks(image) + image)


@dataclass
class Call:
    name: str
    operator: str
    module: str
    typical_ms: float

    @property
    def times(self):
        return self.typical_ms * np.array(PACE)


HEAD = "final_classification_head"
PACE = [2.5, 0.75, 1, 1.25, 0.5]  # How long each run takes, beside a typical one.
CALLS = [
    Call("mm_0", "aten::mm.out", "blocks.0.linear", 2),
    Call("tanh_1", "aten::tanh.out", "blocks.0", 0.25),
    Call("mm_2", "aten::mm.out", "blocks.1.linear", 7),
    Call("tanh_3", "aten::tanh.out", "blocks.1", 0.75),
    Call("mm_4", "aten::mm.out", "blocks.2.linear", 3),
    Call("tanh_5", "aten::tanh.out", "blocks.2", 0.5),
    Call("add_6", "aten::add.out", "", 0.1),
    Call("mm_7", "aten::mm.out", HEAD, 1),
]


def record_with_planted_times(program, dump, changed=None, flags=None):
    """`changed` has, for some calls by name, another typical time or a list of each run's time."""
    times = []
    for call in CALLS:
        planted = (changed or {}).get(call.name, call.typical_ms)
        times.append(planted if isinstance(planted, list) else planted * np.array(PACE))

    def flatc(*flags, file):
        schema = ROOT / "src/formats/etdump.fbs"
        command = ["flatc", "--size-prefixed", "--strict-json", *flags, schema, *file]
        subprocess.run(command, cwd=dump.parent, check=True)

    taper("run", program, *(flags or ["--repeat", len(PACE)]), "--etdump", dump)
    flatc("--json", "--defaults-json", "--raw-binary", file=["--", dump])
    text = dump.with_suffix(".json")
    content = json.loads(text.read_text())
    runs = [run for run in content["run_data"] if run["name"] == "Execute"]
    for run, *own_times in zip(runs, *times, strict=True):
        clock = np.cumsum([0] + [round(1e6 * ms) for ms in own_times]).tolist()
        for event in (event["profile_event"] for event in run["events"]):
            k, is_whole = event["instruction_id"], event["chain_index"] < 0
            event["start_time"], event["end_time"] = (
                (0, clock[-1]) if is_whole else clock[k : k + 2]
            )
    text.write_text(json.dumps(content))
    flatc("--binary", file=[text])
    dump.with_suffix(".bin").replace(dump)


@dataclass
class TimedProgram:
    source: Path
    program: Path
    record: Path
    dump: Path

    @classmethod
    def make(cls, folder):
        made = cls(*(folder / f"net.{suffix}" for suffix in ["pt2", "pte", "etrecord", "etdump"]))
        export(Net(), (torch.ones(2, 4),), made.source)
        taper("compile", made.source, "-o", made.program, "--etrecord", made.record)
        record_with_planted_times(made.program, made.dump)
        return made

    @property
    def arguments(self):
        return [self.program, "--etdump", self.dump]

    def record_of_executorch(self, path):
        """Unlike ours, it holds the exported graph too."""
        edge = exir.to_edge_transform_and_lower(
            torch.export.load(self.source), generate_etrecord=True
        )
        edge.to_executorch().get_etrecord().save(path)
        return path

    def with_head_called(self, name, path):
        """A copy of the program, with other bytes for the name of the last module."""
        path.write_bytes(patched(self.program, HEAD.encode(), name.ljust(len(HEAD), b"_")))
        assert path.stat().st_size == self.program.stat().st_size
        return path


def with_dump(program):
    """The arguments that inspect a copy of the program with times of its own."""
    record_with_planted_times(program, dump := program.with_name("copy.etdump"))
    return [program, "--etdump", dump]
