"""What only a fresh interpreter shows."""

import os
import subprocess
import sys

import pytest

import lanefuse


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, env=os.environ | environment)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_self_check(device):
    lines = python("-m", "lanefuse").splitlines()
    assert lines[0].startswith(f"lanefuse {lanefuse.__version__}, with torch")
    assert f"{device}: {lanefuse.backends()[device]}, self-check passed" in lines


@pytest.mark.skipif(sys.platform != "linux", reason="threads and libraries are counted through /proc")
@pytest.mark.parametrize("imports", ["lanefuse, torch", "torch, lanefuse"])
def test_shares_torchs_openmp_runtime_and_thread_count(cpu, imports):
    script = f"""
import {imports}, os, re
def threads():
    return len(os.listdir("/proc/self/task"))
torch.set_num_threads(1)
x = torch.ones(1024, 1024)
alone = threads()
lanefuse.rms_norm(x)
print(threads() - alone)
torch.set_num_threads(3)
torch.mm(x, x), x + x
with_torch = threads()
for _ in range(20):
    assert lanefuse.cumsum(torch.mm(x[:256], x))[-1, -1] == 1 << 20
print(threads() - with_torch)
print(len(set(re.findall(r"\\S*/lib[gi]?omp[^/\\s]*", open("/proc/self/maps").read()))))
"""
    assert python("-c", script, OMP_NUM_THREADS="8").split() == ["0", "0", "1"]


def test_a_forked_child_finishes(cpu):
    script = """
import lanefuse, os, torch
torch.set_num_threads(2)
x = torch.ones(1024, 1024)
lanefuse.cumsum(x)
if os.fork() == 0:
    os._exit(0 if lanefuse.cumsum(x)[-1, -1] == 1024 else 1)
print(os.wait()[1])
"""
    assert python("-c", script) == "0\n"
