"""Stands in for `taper run`, with known times: scripted_runner.py NAME MODULE FLAGS...

Its answer is that of `taper run`. Each repetition adds its name to `log`, and reports 1 ms more
than the last under that name. A file called NAME.N makes repetition N do what the file says. It
also reports the blocks of MODULE that came from the disk, and then drops it from the page cache.
"""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

name, *words = sys.argv[1:]
if "-o" in words:
    os.execv(os.environ["REAL_TAPER"], ["taper", "run", *words])

log = Path("log")
done = log.read_text().split().count(name) if log.exists() else 0
if (order := Path(f"{name}.{done}")).exists():
    action = order.read_text()
    order.unlink()
    if action == "kill":
        os.kill(os.getppid(), signal.SIGKILL)
    if action == "interrupt":
        Path("grandchild").write_text(str(subprocess.Popen(["sleep", "100"]).pid))
        os.kill(os.getppid(), signal.SIGINT)
    if action == "crash":
        print("last words", file=sys.stderr, flush=True)
        os.kill(os.getpid(), signal.SIGSEGV)
    if action == "mumble":
        sys.exit(print("12 ms"))
    if action.startswith("run "):
        subprocess.run([os.environ["REAL_TAPER"], "bench", *action.split()], check=True)
    else:
        signal.pause()
with log.open("a") as file:
    print(name, file=file)
with Path(words[0]).open("rb") as module:
    before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
    module.read()
    from_disk = resource.getrusage(resource.RUSAGE_SELF).ru_inblock - before
    os.fsync(module)
    os.posix_fadvise(module.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
print("a line that is no JSON")
report = {"median_ms": 1 + done, "load_ms": 10, "peak_mib": 3, "from_disk": from_disk}
print(json.dumps(report, indent=1))
