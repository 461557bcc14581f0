import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { startRivulet } from "../../scripts/harness/brokers.ts";

/** Deno starts to listen for the signal half a second into a program's run. */
const PAST_DENOS_LISTENER_MS = 1000;
const SIGUSR1_BIT = 1n << 9n;

Deno.test(
  "the kernel discards SIGUSR1, so that it opens no debugger",
  { ignore: Deno.build.os !== "linux" },
  async () => {
    await using broker = await startRivulet({});
    await sleep(PAST_DENOS_LISTENER_MS);
    const [, ignored] = /^SigIgn:\s*(\w+)$/m.exec(readFileSync(`/proc/${broker.pid}/status`, "utf8"));
    assert.equal(BigInt(`0x${ignored}`) & SIGUSR1_BIT, SIGUSR1_BIT);
  },
);
