"""Measure how many planted faults `compare` catches: `python -m tests.mutation [SEED ...]`."""

import sys
import tempfile
from pathlib import Path

from tests.mutation.networks import NETWORKS
from tests.mutation.trials import TOLERANCES, trials, verdict

_SOUND_RUNS = 5  # of each network, on other inputs


def main(seeds):
    done, sound = [], []
    for seed in seeds:
        for make in NETWORKS:
            with tempfile.TemporaryDirectory() as folder:
                network = make(Path(folder), seed)
                done += trials(network, seed)
                for precision in TOLERANCES:
                    runs = range(seed * _SOUND_RUNS, (seed + 1) * _SOUND_RUNS)
                    sound += [(make.__name__, precision, verdict(network, network.path, precision, at)) for at in runs]
    for precision in TOLERANCES:
        own = [trial for trial in done if trial.precision == precision]
        groups = {
            "over two tolerances": [trial for trial in own if trial.is_real],
            "one to two": [trial for trial in own if 1 < trial.change <= 2],
            "less than one": [trial for trial in own if 0 < trial.change <= 1],
            "nothing": [trial for trial in own if not trial.change],
        }
        for name, group in groups.items():
            print(f"{precision}, {name}: {sum(trial.verdict == 'differ' for trial in group)} of {len(group)} caught")
    for trial in done:
        if trial.is_real and trial.verdict != "differ":
            print(f"slipped: {trial.name}, {trial.precision}, {trial.change:.1f} tolerances, {trial.verdict}")
    print(f"sound: {len(sound)} comparisons, of which these did not agree:", [s for s in sound if s[2] != "agree"])


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or range(1, 6))
