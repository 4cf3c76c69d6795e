"""Fails if a source file includes from a folder that src/CMakeLists.txt does not put below it."""

import re
import sys
from pathlib import Path

SOURCES = Path(__file__).parent.parent / "src"


def allowed_folders() -> dict[str, set[str]]:
    """For each layer, itself and all that it uses, directly or not."""
    allowed: dict[str, set[str]] = {}
    text = (SOURCES / "CMakeLists.txt").read_text()
    for layer, rest in re.findall(r"taper_layer\((\S+)([^)]*)\)", text):
        uses = rest.partition("LINKS")[0].partition("USES")[2].split()
        allowed[layer] = {layer}.union(*(allowed[used] for used in uses))
    return allowed


def main() -> int:
    allowed = allowed_folders()
    faults = []
    for layer, folders in allowed.items():
        for path in sorted((SOURCES / layer).rglob("*.[ch]*")):
            for header in re.findall(r'#include "([^"]+)"', path.read_text()):
                owner = next((name for name in allowed if header.startswith(f"{name}/")), None)
                if owner is not None and owner not in folders:
                    faults.append(f"src/{path.relative_to(SOURCES)}: {layer} may not use {header}")
    print(*faults, sep="\n", end="\n" if faults else "")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
