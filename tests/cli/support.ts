import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Process, RIVULET_FROM_SOURCE, tryRun } from "../../scripts/harness/processes.ts";
import { realBroker } from "../support/real.ts";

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

/** The words of `line` are split at spaces. `more` are taken as they are. */
export function commandFor({ bootstrapServers }, line, ...more) {
  return [...RIVULET_FROM_SOURCE, ...line.split(" "), ...more, "--bootstrap-server", bootstrapServers];
}

/** Ways to run `rivulet <line>` against a broker, which need not have started yet. */
export function commandsAt(broker) {
  const attempt = (line, input?, ...more) => tryRun(commandFor(broker, line, ...more), { input });
  const run = (line, input?, ...more) => succeeds(attempt(line, input, ...more));
  return {
    attempt,
    run,
    json: async (line, input?) => JSON.parse(await run(`${line} --json`, input)),
    start: (line) => new Process(commandFor(broker, line)),
    /** In `script`, "$@" is the command. */
    inShell: (script, line) => tryRun(["bash", "-o", "pipefail", "-c", script, "-", ...commandFor(broker, line)]),
    /** All that a topic holds, partition by partition. */
    records: async (topic) =>
      jsonLines(await run(`consume ${topic} --from-beginning --exit-at-end --json`))
        .sort((a, b) => a.partition - b.partition),
  };
}

export function jsonLines(text) {
  return text.split("\n").slice(0, -1).map((line) => JSON.parse(line));
}

export function numberLines(from, to) {
  return Array.from({ length: to - from }, (_, at) => `${from + at}\n`).join("");
}

/** One broker in this process for all the tests of a file. */
export function sharedRealBroker(settings?) {
  const broker = {};
  Deno.test.beforeAll(async () => void Object.assign(broker, await realBroker(settings)));
  Deno.test.afterAll(() => broker[Symbol.asyncDispose]());
  return broker;
}

/** Repeats `probe` until it gives something truthy. */
export async function until(probe) {
  for (const deadlineMs = performance.now() + 60_000;; await sleep(50)) {
    const found = await probe();
    if (found) return found;
    assert(performance.now() < deadlineMs, `Waited in vain for ${probe}`);
  }
}
