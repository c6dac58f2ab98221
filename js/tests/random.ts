// Seeded numbers, and the one assertion that the tests need.

/** Whole numbers below a limit. */
export function seeded(seed: number): (limit: number) => number {
  return (limit) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return Math.floor(seed / 2 ** 32 * limit);
  };
}

export function check(holds: unknown, what: string): void {
  if (!holds) throw new Error(what);
}

export function same(got: unknown, wanted: unknown): void {
  const [a, b] = [got, wanted].map((value) => JSON.stringify(value));
  check(a === b, `got ${a}, wanted ${b}`);
}
