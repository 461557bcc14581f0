import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { RIVULET_FROM_SOURCE, tryRun } from "../../scripts/harness/processes.ts";

export function cluster(args, options?) {
  return tryRun([...RIVULET_FROM_SOURCE, "cluster", ...args], options);
}

/** Returns what the command printed. */
export async function succeeds(result) {
  const { code, stdout, stderr } = await result;
  assert.deepEqual([code, stderr], [0, ""], stdout + stderr);
  return stdout;
}

/** Returns what `cluster status` printed. */
export async function findsProblems(result) {
  const { code, stdout, stderr } = await result;
  assert.deepEqual([code, stderr], [2, ""], stdout + stderr);
  return stdout;
}

/** Returns what the command printed before its one line of failure. */
export async function fails(result, line) {
  const { code, stdout, stderr } = await result;
  assert.deepEqual([code, stderr.trimEnd().split("\n").length], [1, 1], stdout + stderr);
  assert.match(stderr, line);
  return stdout;
}

export async function produce({ httpUrl }, topic, value) {
  const body = JSON.stringify({ records: [{ value }] });
  const headers = { "content-type": "application/json" };
  const response = await fetch(`${httpUrl}/topics/${topic}`, { method: "POST", headers, body });
  assert.equal(response.status, 200, await response.text());
}

export async function getJson({ httpUrl }, path) {
  return await (await fetch(httpUrl + path)).json();
}

export async function untilStatus(node, condition) {
  for (const deadlineMs = performance.now() + 60_000;; await sleep(50)) {
    const status = await getJson(node, "/cluster").catch(() => ({}));
    if (status.nodes && condition(status)) return status;
    assert(performance.now() < deadlineMs, `Waited in vain for ${condition}: ${JSON.stringify(status)}`);
  }
}
