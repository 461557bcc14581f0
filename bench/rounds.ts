import type { Measurement } from "./scenarios/scenario.ts";
import { median } from "./statistics.ts";

export const ROUNDS = 3;

/** The medians of several rounds, with their spread. One more comes first, to warm everything up. */
export async function inRounds(
  quick: boolean,
  round: (index: number) => Promise<Measurement[]>,
  count = ROUNDS,
): Promise<Measurement[]> {
  const [_warmUp, ...rounds] = await Array.fromAsync({ length: 1 + (quick ? 1 : count) }, (_, index) => round(index));
  return rounds[0].map((measurement, at) => {
    const values = rounds.map((round) => round[at].value);
    const value = median(values);
    if (values.length === 1 || value === 0) return { ...measurement, value };
    return { ...measurement, value, spread: (Math.max(...values) - Math.min(...values)) / 2 / value };
  });
}
