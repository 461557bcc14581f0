/** Rates, from the totals that each node has counted since it started. */
import { useEffect, useRef, useState } from "preact/hooks";
import type { Traffic, Vitals } from "./api.ts";
import type { Polled } from "./use_poll.ts";

const HISTORY_MS = 5 * 60_000;
/** A longer silence is drawn as a gap. */
const MAX_STEP_MS = 10_000;

export interface Sample {
  readonly timeMs: number;
  /** Per second, in all nodes that answered. Null begins a gap. */
  readonly rates: Traffic | null;
}

export function useThroughput({ data, error }: Polled<Vitals>): readonly Sample[] {
  const [samples, setSamples] = useState<readonly Sample[]>([]);
  const last = useRef<{ vitals: Vitals; timeMs: number }>(null);
  const vitals = error ? undefined : data;
  useEffect(() => {
    const [before, timeMs] = [last.current, Date.now()];
    last.current = vitals ? { vitals, timeMs } : null;
    if (!before) return;
    const rates = !vitals || timeMs - before.timeMs > MAX_STEP_MS ? null : ratesBetween(before.vitals, vitals);
    setSamples((samples) => [...samples.filter((sample) => sample.timeMs > timeMs - HISTORY_MS), { timeMs, rates }]);
  }, [vitals]);
  return samples;
}

/** By each node's own clock. One that has just appeared or restarted is left out. Null if that leaves none. */
export function ratesBetween(before: Vitals, after: Vitals): Traffic | null {
  const earlierOf = (node: Vitals["nodes"][number]) =>
    before.nodes.find(({ id, uptimeMs }) => id === node.id && uptimeMs < node.uptimeMs);
  if (!after.nodes.some(earlierOf)) return null;
  const rateOf = (total: keyof Traffic) =>
    after.nodes.reduce((sum, node) => {
      const earlier = earlierOf(node);
      return earlier
        ? sum + Math.max(0, node[total] - earlier[total]) * 1000 / (node.uptimeMs - earlier.uptimeMs)
        : sum;
    }, 0);
  return {
    bytesIn: rateOf("bytesIn"),
    bytesOut: rateOf("bytesOut"),
    recordsIn: rateOf("recordsIn"),
    recordsOut: rateOf("recordsOut"),
  };
}
