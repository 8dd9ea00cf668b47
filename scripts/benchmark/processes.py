"""Time whole processes, and print tables."""

import os
import statistics
import subprocess
import sys
import tempfile
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a bare interpreter starts it and reports.
_TIMER = """
import os, sys, time
start = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def python(*arguments, runs=1):
    """Bytecode is cached, as it is after an install."""
    command, costs = [sys.executable, *map(str, arguments)], []
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    for _ in range(runs):
        with tempfile.TemporaryFile("w+") as log:
            timer = [sys.executable, "-S", "-c", _TIMER, *command]
            done = subprocess.run(timer, stdout=subprocess.PIPE, stderr=log, env=environment)
            if done.returncode:
                log.seek(0)
                raise SystemExit(f"{' '.join(command)} failed:\n{log.read()[-2000:]}")
        costs.append(Cost(*map(float, done.stdout.split())))
    return typical(costs)


def typical(costs):
    """The median time and the highest peak memory."""
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


def uffmig(*arguments, runs=1):
    return python("-m", "uffmig", *arguments, runs=runs)


def memory(cost, *sources):
    """The peak, and in brackets its target: 150 MB plus three times the files."""
    return f"{cost.megabytes:.0f} MB ({150 + 3 * sum(path.stat().st_size for path in sources) / 1e6:.0f})"


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
