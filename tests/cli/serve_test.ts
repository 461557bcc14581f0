import assert from "node:assert/strict";
import { join } from "node:path";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { freePort, Process, RIVULET_FROM_SOURCE, run, tryRun } from "../../scripts/harness/processes.ts";
import { fixture } from "../broker/config/support.ts";
import { temporaryDirectory } from "../support/real.ts";

const READY = /Broker (\d+) is ready: Kafka on (.+), HTTP on (\S+), data in (.+)/;

function serve(directory, args, env = {}) {
  return new Process([...RIVULET_FROM_SOURCE, "serve", ...args], { cwd: directory.path, env });
}

async function ready(process) {
  const [, nodeId, kafka, httpUrl, dataDir] = await process.until("its ready line", () => READY.exec(process.stderr));
  return { nodeId, kafka, httpUrl, dataDir };
}

async function assertRefused(process, line) {
  const { code, stdout, stderr } = await process.wait();
  assert.deepEqual([code, stdout, stderr.trimEnd().split("\n").length], [1, "", 1], stderr);
  assert.match(stderr, line);
}

function produce(httpUrl) {
  const body = JSON.stringify({ records: [{ value: "a" }] });
  return fetch(`${httpUrl}/topics/orders`, { method: "POST", headers: { "content-type": "application/json" }, body });
}

Deno.test("a tutorial's file starts a broker, with two notices, its version and one ready line", async () => {
  using directory = temporaryDirectory();
  const port = freePort();
  await Deno.writeTextFile(join(directory.path, "server.properties"), fixture("tutorial").replace("9095", port));
  await using process = serve(directory, ["server.properties"], { RIVULET_HTTP_PORT: "0" });
  const { nodeId, kafka, httpUrl, dataDir } = await ready(process);
  assert.deepEqual([nodeId, kafka, dataDir], ["12", `127.0.0.1:${port}`, join(directory.path, "shop-logs")]);
  assert.match(
    process.stderr,
    /^\S+Z WARN {2}.*does not need.*\n\S+ WARN {2}.*did you mean.*\n\S+ INFO {2}Running Rivulet \d+\.\d+\.\d+ .*\n\S+ INFO {2}Broker.*\n$/,
  );
  assert.equal((await fetch(`${httpUrl}/readyz`, { method: "HEAD" })).status, 200);
});

for (const name of ["kraft", "zookeeper"]) {
  Deno.test(`Kafka's own ${name} file starts a broker`, async () => {
    using directory = temporaryDirectory();
    await Deno.writeTextFile(join(directory.path, "server.properties"), fixture(name));
    await using process = serve(directory, ["server.properties", "--host=127.0.0.1", "--port=0", "--data-dir=here"]);
    assert.equal((await ready(process)).dataDir, join(directory.path, "here"));
  });
}

Deno.test("the ready line names every listener, and no text breaks a line of the log", async () => {
  using directory = temporaryDirectory();
  const args = ["--set", "listeners=A://127.0.0.1:0,B://127.0.0.1:0", "--data-dir", "{text}"];
  await using process = serve(directory, args, {
    "RIVULET_LISTENER_SECURITY_PROTOCOL_MAP": "A:PLAINTEXT,B:PLAINTEXT",
    "RIVULET_X\n\x1b[2J": "1",
  });
  const { kafka, dataDir } = await ready(process);
  assert.match(kafka, /^127.0.0.1:\d+ and 127.0.0.1:\d+$/);
  assert.equal(dataDir, join(directory.path, "{text}"));
  assert(process.stderr.includes("RIVULET_X\\n\\u001b[2J: Ignoring"), process.stderr);
});

Deno.test("bad input is one line and exit code 1, and no data directory is made", async () => {
  using directory = temporaryDirectory();
  await Deno.writeTextFile(join(directory.path, "bad.properties"), "port=0\nnum.partitions=two\n");
  for (
    const [args, line] of [
      [["bad.properties"], /^bad.properties:2: Cannot use num.partitions="two"/],
      [["missing.properties"], /^Cannot read missing.properties: there is no such file/],
      [["--port", "http"], /^--port: Cannot use port="http"/],
      [["--port", "0", "--set", "hunter2"], /^--set: Cannot tell the key from the value/],
    ]
  ) await assertRefused(serve(directory, args), line);
  assert.deepEqual([...Deno.readDirSync(directory.path)].map(({ name }) => name), ["bad.properties"]);
});

Deno.test("a busy port is one line and exit code 1", async () => {
  using directory = temporaryDirectory();
  using other = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const busy = String(other.addr.port);
  await assertRefused(serve(directory, ["--port", busy, "--http-port", "0"]), /another process .* --port/);
  await assertRefused(serve(directory, ["--port", "0", "--http-port", busy]), /another process .* --http-port/);
});

Deno.test("a data directory that is in use is one line and exit code 1", async () => {
  using directory = temporaryDirectory();
  await using first = serve(directory, ["--port", "0"]);
  await ready(first);
  await assertRefused(serve(directory, ["--port", "0"]), /another .* --data-dir/i);
});

Deno.test("a failed disk ends the process with exit code 1 and no stack", async () => {
  using directory = temporaryDirectory();
  await using process = serve(directory, ["--port", "0"]);
  const { httpUrl, dataDir } = await ready(process);
  // In one step, since the node may be making a file.
  await Deno.rename(dataDir, `${dataDir}-gone`);
  await Deno.writeTextFile(dataDir, "");
  await produce(httpUrl).then((response) => response.text(), () => {});
  const { code, stderr } = await process.wait();
  assert.equal(code, 1);
  assert.match(stderr, /\nThe data directory .* failed: .*\n$/);
  assert.doesNotMatch(stderr, /^\s+at /m);
});

for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) {
  Deno.test(`${signal} stops it cleanly, even if it arrives twice`, async () => {
    using directory = temporaryDirectory();
    await using process = serve(directory, ["--port", "0"]);
    const response = await produce((await ready(process)).httpUrl);
    assert(response.ok, await response.text());
    process.signal(signal);
    await process.until("the stop", () => process.stderr.includes(`Stopping on ${signal}`));
    process.signal(signal);
    assert.match((await process.succeed()).stderr, /Stopped\n$/);
  });
}

Deno.test("a signal during start-up stops it cleanly, and it never claims to be ready", async () => {
  using directory = temporaryDirectory();
  const pipe = join(directory.path, "server.properties");
  await run(["mkfifo", pipe]);
  await using process = serve(directory, [pipe]);
  {
    // Opening a pipe waits for its reader, and the broker then waits for its settings.
    using file = await Deno.open(pipe, { write: true });
    process.signal("SIGTERM");
    await file.write(new TextEncoder().encode("port=0\n"));
  }
  assert.match((await process.succeed()).stderr, /^.*Running Rivulet .*\n.*Stopping on SIGTERM\n.*Stopped\n$/);
});

Deno.test("SIGTERM reaches it through deno task start", async () => {
  using directory = temporaryDirectory();
  const command = [Deno.execPath(), "task", "start", "--port", "0", "--data-dir", directory.path];
  await using task = new Process(command, { cwd: PROJECT_ROOT });
  await ready(task);
  task.signal("SIGTERM");
  assert.match((await task.succeed()).stderr, /Stopped\n$/);
});

Deno.test("help has examples, and an unknown option is refused", async () => {
  assert.match((await run([...RIVULET_FROM_SOURCE, "--version"])).stdout, /^\d+\.\d+\.\d+\n$/);
  assert.match((await run([...RIVULET_FROM_SOURCE, "serve", "--help"])).stdout, /Examples:\n {2}rivulet serve/);
  const { code, stderr } = await tryRun([...RIVULET_FROM_SOURCE, "serve", "--prot", "0"]);
  assert.equal(code, 1);
  assert.match(stderr, /^--prot: There is no such flag; did you mean --port\?\n$/);
});
