import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { startBroker } from "../../mod.ts";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { freePort, run } from "../../scripts/harness/processes.ts";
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

const LEAVES_NOTHING = { sanitizeOps: true, sanitizeResources: true };

Deno.test("by default, brokers take free ports and temporary directories", LEAVES_NOTHING, async () => {
  await using first = await startBroker();
  await using second = await startBroker();
  assert.notEqual(first.bootstrapServers, second.bootstrapServers);
  assert.notEqual(first.httpUrl, second.httpUrl);
  assert.notDeepEqual(readdirSync(first.dataDir), []);

  first.stop();
  await first.stop();
  assert.equal(existsSync(first.dataDir), false);
  assert.equal(existsSync(second.dataDir), true);
});

Deno.test("no default overrides a place that the settings name", LEAVES_NOTHING, async () => {
  using directory = temporaryDirectory();
  const [port, httpPort] = [freePort(), freePort()];
  await using broker = await startBroker({
    settings: { "log.dirs": directory.path, "listeners": `PLAINTEXT://127.0.0.1:${port}`, "http.port": httpPort },
  });
  assert.equal(broker.bootstrapServers, `127.0.0.1:${port}`);
  assert.equal(broker.httpUrl, `http://127.0.0.1:${httpPort}`);
  await broker.stop();
  assert.notDeepEqual(readdirSync(directory.path), []);
});

Deno.test("a start that fails leaves nothing behind", LEAVES_NOTHING, async () => {
  using taken = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  await assert.rejects(startBroker({ httpPort: taken.addr.port }), { name: "StartupError" });

  using temporary = temporaryDirectory();
  const program = `
    import { startBroker } from "./mod.ts";
    await startBroker({ port: ${taken.addr.port} }).catch((error) => console.log(error.name));`;
  const options = { cwd: PROJECT_ROOT, input: program, env: { TMPDIR: temporary.path } };
  assert.equal((await run([Deno.execPath(), "run", "--quiet", "-A", "-"], options)).stdout, "StartupError\n");
  assert.deepEqual(readdirSync(temporary.path), []);
});

Deno.test("nothing is left after a scrape, or of clients that were still waiting", LEAVES_NOTHING, async () => {
  await using broker = await startBroker();
  const text = async (path, init?) => await (await fetch(broker.httpUrl + path, init)).text();
  await text("/topics/orders/records", { method: "POST", body: '{"item":"tea"}' });
  const { cursor } = JSON.parse(await text("/topics/orders/records"));
  const poll = (timeoutMs) => text(`/topics/orders/records?cursor=${encodeURIComponent(cursor)}&timeout=${timeoutMs}`);

  const waiting = poll(30_000).catch(() => {});
  const stream = await fetch(`${broker.httpUrl}/topics/orders/records`, { headers: { accept: "text/event-stream" } });
  const streaming = stream.text().catch(() => {});
  using silent = await Deno.connect({ hostname: "127.0.0.1", port: Number(broker.bootstrapServers.split(":")[1]) });
  assert.deepEqual(JSON.parse(await poll(20)).records, []);
  assert.match(await text("/metrics"), /^process_resident_memory_bytes \d+/m);

  await broker.stop();
  await Promise.all([waiting, streaming]);
  assert.equal(await silent.read(new Uint8Array(1)), null);
});
