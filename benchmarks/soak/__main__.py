"""The soak: python -m benchmarks.soak [STEPS [SEED]]

The seed also picks the protocol. It exits with 1 if anything was lost, refused or left behind.
"""

import random
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.soak.session import Soak

ROWS = 8
WARM_UP_STEPS = 10


def run(soak: Soak, steps: int, seed: int) -> None:
    """The last fifth is one turn, in which a leak within the process has time to show."""
    choose = random.Random(seed)
    while soak.counts["steps"] < steps * 0.8:
        fault = choose.choice(("kill", "kill", "full disk", None, None))
        before = soak.turn(choose.randrange(60, 200), fault, sandboxed=choose.random() < 0.3)
        if choose.random() < 0.3:
            soak.rewind(before, exactly=not fault)
    soak.turn(steps // 5)
    soak.check_litter()


def plot(soak: Soak) -> None:
    *turns, last = soak.turns
    print(f"{'after step':>10} {'CPU ms a step':<30} {'CPU ms to reopen':<30} MB at the start")
    size, done = -(-len(turns) // ROWS), 0
    for group in (turns[at : at + size] for at in range(0, len(turns), size)):
        warm = [turn.samples[WARM_UP_STEPS:] for turn in group]
        step = 1000 * sum(s[-1].cpu_seconds - s[0].cpu_seconds for s in warm) / sum(len(s) - 1 for s in warm)
        reopen = 1000 * statistics.median(turn.samples[0].cpu_seconds for turn in group)
        memory = statistics.median(turn.samples[0].megabytes for turn in group)
        print(
            f"{done:>10} {step:5.1f} {'#' * round(step):<24} {reopen:5.0f} {'#' * round(reopen / 50):<24} {memory:.0f}"
        )
        done += sum(len(turn.samples) for turn in group)
    print("\nIn the last turn:")
    for at in range(0, len(last.samples), len(last.samples) // 5 - 1):
        cpu_seconds, megabytes, descriptors = last.samples[at]
        print(f"{done + at:>10} {cpu_seconds:5.1f} s of CPU, {megabytes:.0f} MB, {descriptors} descriptors")


def main(steps: int = 5000, seed: int = 0) -> int:
    with tempfile.TemporaryDirectory() as folder, closing(Soak(Path(folder).resolve(), seed)) as soak:
        run(soak, steps, seed)
    plot(soak)
    print("", ", ".join(f"{name}: {count}" for name, count in soak.counts.items()), *soak.problems, sep="\n")
    return bool(soak.problems)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
