"""Damage the sample files at random, and count how each command takes it.

python -m benchmarks.mutants COUNT [FIRST]. A mutant depends on its number alone, so `1 N` repeats mutant N, and
MODELDBG_TRACEBACK=1 then shows where it fails. The exit status is 1 if any gave neither a result nor an error of ours.
"""

import sys
from collections import Counter

from modeldbg.text import printable
from tests.bad_input import mutants


def main(count: int = 20_000, first: int = 0) -> int:
    counts: Counter[tuple[str, str]] = Counter()
    for record in mutants.run(range(first, first + count)):
        counts.update([(record["command"], record["outcome"]), ("all", record["outcome"])])
        if record["outcome"] not in mutants.GOOD:
            print(printable("{number} {file} {command}: {outcome} {where} {detail}".format(**record)), flush=True)
    outcomes = list(dict.fromkeys([*mutants.GOOD, *(outcome for _, outcome in counts)]))
    print(f"{'command':12}" + "".join(f"{outcome:>11}" for outcome in outcomes))
    for command in sorted({command for command, _ in counts}, key=lambda command: (command == "all", command)):
        print(f"{command:12}" + "".join(f"{counts[command, outcome]:11,}" for outcome in outcomes))
    return int(len(outcomes) > len(mutants.GOOD))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
