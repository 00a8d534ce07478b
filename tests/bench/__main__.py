"""Runs the named benchmarks, or all of them, each in a process of its own."""

import subprocess
import sys

for name in sys.argv[1:] or (
    "reads",
    "intake",
    "scale",
    "fan_out",
    "report",
    "warning",
    "review",
    "crowds",
    "mining",
    "model",
):
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"tests.bench.{name}"], check=True)
