import assert from "node:assert/strict";
import { limitLog, limitRepeats } from "../../host/log_limiter.ts";
import { Process, RIVULET_FROM_SOURCE, run, startRivulet } from "../../scripts/harness/processes.ts";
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
  let nowMs = 0;
  const admit = limitRepeats({ monotonicMs: () => nowMs });
  const lines = Array.from(
    { length: 3600 },
    (_, second) => {
      nowMs = 1000 * second;
      return admit(`Closing the connection from 10.0.0.7:${30_000 + second}: no login`);
    },
  ).filter(Boolean);
  assert.equal(lines.length, 5 + 59);
  assert.match(lines.at(-1), /no login \(and at least 59 more since it was last logged\)$/);
  const other = "Closing the connection from 10.0.0.8:30000: no login";
  assert.equal(admit(other), other);
});

Deno.test("a limited log takes so many lines a minute, and then says how many it left out", () => {
  let nowMs = 0;
  const lines = [];
  const log = limitLog({ monotonicMs: () => nowMs }, 2, (line) => lines.push(line));
  for (nowMs of [0, 1, 2, 59_999, 60_000, 60_001, 60_002, 600_000, 600_001, 600_002]) log(`at ${nowMs}`);
  assert.deepEqual(lines, [
    "at 0",
    "at 1",
    "at 60000 (2 lines like this were left out)",
    "at 60001",
    "at 600000 (1 lines like this were left out)",
    "at 600001",
  ]);
});

Deno.test("the log level follows log.level and the root logger while the broker runs, whichever changed last", async () => {
  await using broker = await startRivulet();
  const configs = async (line) => {
    const args = ["configs", ...line.split(" "), "--bootstrap-server", broker.bootstrapServers];
    return (await run([...RIVULET_FROM_SOURCE, ...args])).stdout;
  };
  await configs("alter --broker-logger 1 --add-config root=DEBUG");
  await configs("alter --broker-defaults --add-config log.level=info"); // The level with which it started.
  await configs("alter --broker 1 --add-config log.level=warn");
  await configs("alter --entity-type broker-loggers --entity-name 1 --add-config root=TRACE");
  assert.match(await configs("describe --broker-logger 1"), /root +logger +TRACE/);
  await configs("alter --broker 1 --add-config log.level=error");
  const { stderr } = await broker.stop();
  // At the level with which it started, it would say that it has stopped.
  assert.deepEqual(stderr.match(/(?<=level is now )\w+|Stopped/g), ["debug", "info", "warn", "debug", "error"]);
});
