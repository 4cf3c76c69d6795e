"""The Python package in a service: forks, seeds, pinned threads, and files that change."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import harness
import numpy as np
import pytest
import taper
import torch
from harness import Lambda
from torch import nn

# Each script has a process of its own, since pytest's has threads that a fork would cut off.
PRELUDE = """
import os, pickle, signal, threading, time, numpy as np, taper

def in_child(work):
    source, sink = os.pipe()
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            result = work()
        except taper.Error as error:
            result = str(error)
        os.write(sink, pickle.dumps(result))
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    return pickle.loads(os.read(source, 1 << 16))

x = np.ones((64, 256), np.float32)
"""


def run_script(script, **variables):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script]
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=180
    )
    assert done.returncode == 0, done.stderr


def save(function, *example, name="model.pte", **members):
    taper.compile(Lambda(function, **members), example).save(name)


def save_layers():
    layers = nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 2))
    save(lambda self, x: self.layers(x), torch.ones(64, 256), layers=layers)


def test_a_child_uses_reloads_and_drops_its_parents_model():
    save_layers()
    run_script("""
models = [taper.load("model.pte", threads=3)]
wanted = models[0](x)

def call():
    return models[0](x), len(os.listdir("/proc/self/task"))

def reload():
    models[0] = taper.load("model.pte", threads=3)
    return call()

def drop_beside_a_new_thread():
    threading.Thread(target=time.sleep, args=[9], daemon=True).start()
    models.clear()
    return "dropped"

for work in call, reload, lambda: call() and in_child(call):
    result, threads = in_child(work)
    assert np.array_equal(result, wanted) and threads == 3
assert in_child(drop_beside_a_new_thread) == "dropped"
assert np.array_equal(models[0](x), wanted)
""")


def test_a_fork_while_other_threads_call_and_load():
    save_layers()
    run_script("""
model = taper.load("model.pte", threads=2)
wanted = model(x)

def keep(work):
    while True:
        work()

for work in lambda: model(x), lambda: model(x), lambda: taper.load("model.pte"):
    threading.Thread(target=keep, args=[work], daemon=True).start()
for _ in range(30):
    for result in in_child(lambda: (model(x), taper.load("model.pte", threads=2)(x))):
        assert np.array_equal(result, wanted)
""")


def test_a_child_forked_while_checksums_are_verified_can_load_and_fork():
    save(lambda self, k: self.table(k), torch.tensor([1]), table=nn.Embedding(1 << 16, 128))
    run_script("""
def load_often(count):
    for _ in range(count):
        taper.load("model.pte")

def load_on_threads_and_fork():
    threads = [threading.Thread(target=load_often, args=[2]) for _ in range(2)]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    return in_child(lambda: "forked")

threading.Thread(target=load_often, args=[2**62], daemon=True).start()
for _ in range(8):
    assert in_child(load_on_threads_and_fork) == "forked"
os._exit(0)
""")


def test_state_crosses_a_fork_unless_a_call_was_changing_it():
    def count(self, end):
        self.calls += 1
        steps = torch.while_loop(lambda k: k != end, lambda k: (k + 1,), (torch.tensor(0),))[0]
        return self.calls + steps

    save(count, torch.tensor(3), calls=torch.tensor(0))
    run_script("""
model = taper.load("model.pte", loop_limit=2**62)
assert model(0) == 1 and in_child(lambda: model(0)) == 2

threading.Thread(target=model, args=[-1], daemon=True).start()  # It never ends.
while not isinstance(refusal := in_child(lambda: model(0)), str):
    assert refusal == 2
assert "did not survive a fork" in refusal
assert in_child(lambda: model.reset() or model(0)) == 1
""")


def test_a_child_does_not_touch_its_parents_gpu():
    save_layers()
    run_script("""
models = [taper.load("model.pte", device="vulkan")]
wanted = models[0](x)
assert in_child(models.clear) is None
result = in_child(lambda: models[0](x))
assert "fork" in result if isinstance(result, str) else np.array_equal(result, wanted)
""")


def test_children_draw_their_own_numbers_unless_seeded():
    save(lambda _, x: torch.rand_like(x[0, :8]), torch.ones(64, 256))
    run_script("""
for seed, kinds in (None, 3), (7, 1):
    model = taper.load("model.pte", seed=seed)
    model(x)
    draws = [in_child(lambda: model(x)), in_child(lambda: model(x)), model(x)]
    assert len({draw.tobytes() for draw in draws}) == kinds
assert not np.array_equal(in_child(lambda: model.seed(8) or model(x)), model(x))
""")


def test_the_command_and_the_package_draw_alike_from_a_seed():
    save(lambda _, x: torch.randn_like(x), torch.ones(5))
    x = np.ones(5, np.float32)
    harness.taper("run", "model.pte", "--seed=7", "--repeat=2", "-o", "out")
    np.testing.assert_array_equal(np.load("out/output0.npy"), taper.load("model.pte", seed=7)(x))
    assert not np.array_equal(*(taper.load("model.pte", seed=seed)(x) for seed in (0, 7)))
    harness.taper("run", "model.pte", "--seed=-1", status=2)
    with pytest.raises(ValueError, match="seed"):
        taper.load("model.pte", seed=-1)


def test_pinning_by_openmp_leaves_every_core_to_taper():
    save_layers()
    script = f"""
import torch
assert len(os.sched_getaffinity(0)) == 1
assert taper.load("model.pte").threads == {taper.load("model.pte").threads}
before = set(os.listdir("/proc/self/task"))
model = taper.load("model.pte", threads=2)
[worker] = set(os.listdir("/proc/self/task")) - before
assert os.sched_getaffinity(int(worker)) == {os.sched_getaffinity(0)}
"""
    run_script(script, OMP_PROC_BIND="true", OMP_PLACES="threads")


@pytest.mark.parametrize("kind", ["pte", "ptd", "pt2"])
def test_a_file_copied_over_a_busy_model_gives_its_answers_or_an_error(kind):
    ids = np.arange(0, 8000, 7)
    for name in "model", "other":
        module = nn.Sequential(nn.Embedding(8000, 64), nn.Linear(64, 4))
        source = harness.export(module, (torch.tensor(ids),), f"{name}.pt2")
        weights = f"{name}.ptd" if kind == "ptd" else None
        taper.compile(source, output=f"{name}.pte", weights_out=weights)
    model = taper.load(
        f"model.{kind.replace('ptd', 'pte')}", weights=list(Path().glob("model.ptd"))
    )
    wanted = model(ids)

    def call_until_it_fails():
        while True:
            np.testing.assert_array_equal(model(ids), wanted)

    copier = threading.Timer(0.02, shutil.copyfile, [f"other.{kind}", f"model.{kind}"])
    copier.start()
    with pytest.raises(taper.FileError, match=f"model.{kind} was changed while it was in use"):
        call_until_it_fails()
    copier.join()
