import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { chartOf } from "../../bench/chart.ts";
import { explainMissingProgram } from "../../bench/prerequisites.ts";
import { inRounds } from "../../bench/rounds.ts";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { Process, tryRun } from "../../scripts/harness/command.ts";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";

const BENCH = [Deno.execPath(), "run", "-A", "--quiet", join(PROJECT_ROOT, "bench", "main.ts")];

Deno.test("a full run names all that it lacks before it starts", async () => {
  await using cleanup = new AsyncDisposableStack();
  const empty = await temporaryDirectory(cleanup);
  const args = ["--executable", "old/rivulet", "--chart", "charts/bench.svg", "--tables", "tables/all.md"];
  const { code, stderr } = await tryRun([...BENCH, ...args], { cwd: empty, env: { PATH: empty } });
  assert.equal(code, 1);
  assert.match(stderr, /^Cannot run mvn: it is not on PATH; install Maven/m);
  assert.match(stderr, /^Cannot run go: /m);
  assert.match(stderr, /^Cannot measure old\/rivulet: there is no such file$/m);
  assert.match(stderr, /^Cannot write charts\/bench.svg: there is no directory charts$/m);
  assert.match(stderr, /^Cannot write tables\/all.md: there is no directory tables$/m);
});

Deno.test("a program that a scenario finds missing is explained, and a missing file is not", async () => {
  await using cleanup = new AsyncDisposableStack();
  const empty = await temporaryDirectory(cleanup);
  assert.throws(() => new Process(["wrk"], { env: { PATH: empty } }), (error) => {
    return /^Cannot run wrk: /.test(explainMissingProgram(error));
  });
  assert.equal(await Deno.readFile(join(empty, "file")).catch(explainMissingProgram), undefined);
});

Deno.test("there is no chart without a throughput scenario", () => {
  const measurements = [{ label: "p99, ms", value: 1, better: "lower" }];
  assert.equal(chartOf([{ scenario: "latency", kafka: measurements, rivulet: measurements }]), undefined);
});

Deno.test("a spread is given only for several rounds whose median is not zero", async () => {
  const spreadOf = async (quick, values) =>
    (await inRounds(quick, (index) => Promise.resolve([{ value: values[index] }])))[0].spread;
  assert.equal(await spreadOf(false, [99, 8, 10, 12]), 0.2);
  assert.equal(await spreadOf(false, [99, 0, 0, 1]), undefined);
  assert.equal(await spreadOf(true, [99, 8]), undefined);
});

for (const [signal, exitCode] of [["SIGINT", 130], ["SIGTERM", 143]]) {
  Deno.test(`${signal} leaves neither a broker nor its files`, async () => {
    await using cleanup = new AsyncDisposableStack();
    const [own, temporary] = [await temporaryDirectory(cleanup), await temporaryDirectory(cleanup)];
    const [broker, pidFile] = [join(own, "broker"), join(own, "pid")];
    await Deno.writeTextFile(broker, `#!/bin/sh\necho $$ > "${pidFile}"\nexec sleep 60\n`, { mode: 0o755 });
    await using bench = new Process([...BENCH, "http", "--executable", broker], { env: { TMPDIR: temporary } });
    const pid = await bench.until("a broker", () => existsSync(pidFile) && Deno.readTextFileSync(pidFile).trim());
    assert.notDeepEqual([...Deno.readDirSync(temporary)], []);

    bench.signal(signal);
    assert.equal((await bench.wait()).code, exitCode);
    assert.deepEqual([...Deno.readDirSync(temporary)], []);
    // An orphan stays a zombie until it is reaped.
    const status = await Deno.readTextFile(`/proc/${pid}/status`).catch(() => "");
    assert.doesNotMatch(status, /^State:\s+S/m);
  });
}
