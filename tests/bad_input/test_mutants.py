"""A quick run of the mutants. `python -m benchmarks.mutants` runs more, and repeats one by its number."""

from collections import Counter

from tests.bad_input import mutants


def test_every_mutant_gives_a_result_or_our_own_error():
    records = list(mutants.run(range(1200)))
    assert [record for record in records if record["outcome"] not in mutants.GOOD] == []
    # Damage that no reader notices, or that none gets past, would prove nothing.
    outcomes = Counter((record["command"], record["outcome"]) for record in records)
    assert all(outcomes[command, outcome] for command, _ in outcomes for outcome in mutants.GOOD), outcomes
