import { setTimeout as sleep } from "node:timers/promises";

const TIMEOUT_MS = 60_000;

export async function until(goal: string, reached: () => unknown): Promise<void> {
  const deadlineMs = performance.now() + TIMEOUT_MS;
  while (!reached()) {
    if (performance.now() > deadlineMs) throw new Error(`Waited ${TIMEOUT_MS} ms for ${goal}`);
    await sleep(5);
  }
}
