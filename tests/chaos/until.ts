import { setTimeout as sleep } from "node:timers/promises";

export async function until<T>(
  goal: string,
  reached: () => T,
  intervalMs = 5,
  timeoutMs = 60_000,
): Promise<Awaited<T>> {
  for (const deadlineMs = performance.now() + timeoutMs; performance.now() <= deadlineMs; await sleep(intervalMs)) {
    const result = await reached();
    if (result) return result;
  }
  throw new Error(`Waited ${timeoutMs} ms for ${goal}`);
}
