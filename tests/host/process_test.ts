import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { denoHost } from "../../host/deno/mod.ts";
import { silentLogger } from "../support/real.ts";

const { measureProcess } = denoHost(silentLogger);

Deno.test({
  name: "a stall that makes garbage shows as delay, collections and time that was not idle",
  sanitizeOps: false, // The sampling goes on.
  sanitizeResources: false,
}, async () => {
  const startMs = performance.now();
  const before = await measureProcess();
  const [delayMs, garbage] = [before.loopDelays.sumMs, []];
  for (const endMs = performance.now() + 600; performance.now() < endMs;) garbage[0] = new Array(1000).fill(0);
  while ((await measureProcess()).loopDelays.sumMs === delayMs) await sleep(10);
  const after = await measureProcess();
  const elapsedMs = performance.now() - startMs;

  assert(after.loopDelays.sumMs - delayMs >= 300);
  assert(after.collections > before.collections);
  assert(after.collectingMs > before.collectingMs && after.collectingMs - before.collectingMs < elapsedMs);
  assert(after.loopIdleMs - before.loopIdleMs < elapsedMs - 300);
  assert(after.cpuMs > before.cpuMs && after.heapUsedBytes < after.residentBytes);
  assert(after.openFiles >= 3 && after.openFiles < after.maxOpenFiles);
});
