import assert from "node:assert/strict";
import { startBroker } from "../../mod.ts";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { run } from "../../scripts/harness/processes.ts";
import { silentLogger, temporaryDirectory } from "../support/real.ts";

Deno.test("an embedded broker is silent, ignores variables and lets its program end", async () => {
  using directory = temporaryDirectory();
  const program = `
    import { startBroker } from "./mod.ts";
    await using broker = await startBroker({ dataDir: Deno.args[0], port: 0, settings: { "num.io.threads": 8 } });
    console.log(broker.bootstrapServers, String((await fetch(broker.httpUrl + "/readyz")).status));`;
  const options = { cwd: PROJECT_ROOT, input: program, env: { RIVULET_NUM_PARTITIONS: "none" } };
  const { stdout, stderr } = await run([Deno.execPath(), "run", "--quiet", "-A", "-", directory.path], options);
  assert.match(stdout, /^127.0.0.1:\d+ 200\n$/);
  assert.equal(stderr, "");
});

Deno.test("a data directory is held until the broker stops, which it may be told twice", async () => {
  using directory = temporaryDirectory();
  const options = { dataDir: directory.path, port: 0 };
  await using first = await startBroker(options);
  await assert.rejects(startBroker(options), { name: "StartupError" });
  await first.stop();
  await using second = await startBroker(options);
  assert.match(second.httpUrl, /^http:\/\/127.0.0.1:\d+$/);
});

Deno.test("notices go to the logger, and a bad setting rejects", async () => {
  using directory = temporaryDirectory();
  const warnings = [];
  const options = {
    dataDir: directory.path,
    port: 0,
    logger: { ...silentLogger, warn: (line) => warnings.push(line) },
  };
  await using _ = await startBroker({ ...options, settings: { "num.io.threads": 8 } });
  assert.deepEqual(warnings, ["Ignoring settings that Rivulet does not need: num.io.threads"]);
  await assert.rejects(startBroker({ ...options, settings: { "num.partitions": 0 } }), /Cannot use num.partitions="0"/);
});
