"""Every benchmark in turn, each in a process of its own: python -m benchmarks."""

import subprocess
import sys

SPEED = ("interpreter", "comparing", "sweeps", "precision", "matching", "inspection", "browser", "features")
ACCURACY = ("planted_faults", "converter_faults")

for name in (*SPEED, *ACCURACY):
    print(f"## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
