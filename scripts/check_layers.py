"""Fails if a source file includes from a folder that src/CMakeLists.txt does not put below it."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

SOURCES = Path(__file__).parent.parent / "src"


def allowed_folders() -> dict[str, set[str]]:
    """For each layer, itself and all that it uses, directly or not."""
    allowed: dict[str, set[str]] = {}
    text = (SOURCES / "CMakeLists.txt").read_text()
    for layer, rest in re.findall(r"taper_layer\((\S+)([^)]*)\)", text):
        uses = re.split("EXCEPT|LINKS", rest)[0].partition("USES")[2].split()
        allowed[layer] = {layer}.union(*(allowed[used] for used in uses))
    return allowed


def layer_of(path: str, layers: Iterable[str]) -> str | None:
    """The innermost layer that holds a path below src/."""
    return max((layer for layer in layers if path.startswith(f"{layer}/")), key=len, default=None)


def main() -> int:
    allowed = allowed_folders()
    faults = []
    for path in sorted(SOURCES.rglob("*.[ch]*")):
        name = path.relative_to(SOURCES).as_posix()
        if (layer := layer_of(name, allowed)) is None:
            continue
        for header in re.findall(r'#include "([^"]+)"', path.read_text()):
            if layer_of(header, allowed) not in {None, *allowed[layer]}:
                faults.append(f"src/{name}: {layer} may not use {header}")
    print(*faults, sep="\n", end="\n" if faults else "")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
