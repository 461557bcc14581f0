import { setTimeout as sleep } from "node:timers/promises";

const TIMEOUT_MS = 60_000;

export async function until(goal: string, reached: () => unknown, intervalMs = 5): Promise<void> {
  const deadlineMs = performance.now() + TIMEOUT_MS;
  while (!await reached()) {
    if (performance.now() > deadlineMs) throw new Error(`Waited ${TIMEOUT_MS} ms for ${goal}`);
    await sleep(intervalMs);
  }
}
