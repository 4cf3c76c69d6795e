"""English prose from Debian's packages."""

import gzip
from pathlib import Path

DICTIONARY = Path("/usr/share/dictd/devil.dict.dz")
FORTUNES = Path("/usr/share/games/fortunes")


def dictionary_text() -> str:
    """Ambrose Bierce's "The Devil's Dictionary" (1911), from dict-devil."""
    entries = gzip.decompress(DICTIONARY.read_bytes()).decode().split("ABASEMENT", 1)[1]
    return " ".join(entries.split())


def quotations() -> str:
    """Those on literature and science, from fortunes."""
    words = " ".join((FORTUNES / topic).read_text() for topic in ["literature", "science"]).split()
    return " ".join(word for word in words if word != "%")
