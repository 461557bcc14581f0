import assert from "node:assert/strict";
import { Repeats } from "../../cli/repeats.ts";
import { Process, RIVULET_FROM_SOURCE } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../support/real.ts";

function eventsOf({ stderr }) {
  return stderr.split("\n").slice(0, -1).map((line) => JSON.parse(line));
}

Deno.test("with log.format=json every line is JSON, also the one that says why the broker cannot run", async () => {
  using directory = temporaryDirectory();
  const dataDir = `${directory.path}/"a" {b}`;
  const args = ["serve", "--port", "0", "--http-port", "0", "--data-dir", dataDir, "--set", "log.format=json"];
  await using first = new Process([...RIVULET_FROM_SOURCE, ...args]);
  const ready = await first.until("its ready line", () => eventsOf(first).find(({ message }) => /ready/.test(message)));
  assert.deepEqual([Object.keys(ready), ready.level], [["time", "level", "message"], "info"]);
  assert(ready.message.endsWith(dataDir));

  await using second = new Process([...RIVULET_FROM_SOURCE, ...args]);
  const result = await second.wait();
  assert.deepEqual([result.code, eventsOf(result).map(({ level }) => level)], [1, ["error"]]);
});

Deno.test("a client that fails for an hour costs a line a minute, and hides no other line", () => {
  const repeats = new Repeats();
  const lines = Array.from(
    { length: 3600 },
    (_, second) => repeats.admit(`Closing the connection from 10.0.0.7:${30_000 + second}: no login`, 1000 * second),
  ).filter(Boolean);
  assert.equal(lines.length, 5 + 59);
  assert.match(lines.at(-1), /no login \(and at least 59 more since it was last logged\)$/);
  const other = "Closing the connection from 10.0.0.8:30000: no login";
  assert.equal(repeats.admit(other, 3_600_000), other);
});
