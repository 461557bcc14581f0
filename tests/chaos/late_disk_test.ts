import assert from "node:assert/strict";
import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { run } from "../../scripts/harness/command.ts";
import { Process, RIVULET_FROM_SOURCE, startRivulet } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../support/real.ts";
import { canMakeDisks } from "./scratch_disk.ts";

const needsRoot = { ignore: !canMakeDisks };

/** A directory that stands for a disk, its mount point, and a link to a data directory there. */
function lateDisk(cleanup) {
  const home = cleanup.use(temporaryDirectory()).path;
  const [disk, point, dataDir] = ["disk", "point", "link"].map((name) => join(home, name));
  for (const path of [join(disk, "data"), point]) mkdirSync(path, { recursive: true });
  symlinkSync("point/data", dataDir);
  let isMounted = false;
  const unmount = async () => isMounted &&= !await run(["umount", point]);
  cleanup.defer(unmount);
  const mount = async () => isMounted = !!await run(["mount", "--bind", disk, point]);
  return { point, mount, unmount, options: { dataDir, env: { XDG_STATE_HOME: join(home, "state") } } };
}

const call = async (url, path, init?) => await (await fetch(url + path, init)).json();

Deno.test("a node waits for a disk behind a link, and then has its records (needs root)", needsRoot, async () => {
  await using cleanup = new AsyncDisposableStack();
  const { point, mount, unmount, options, options: { dataDir, env } } = lateDisk(cleanup);
  await mount();
  await using first = await startRivulet(options);
  await call(first.httpUrl, "/topics/orders/records", { method: "POST", body: "1" });
  await first.stop();
  await unmount();

  const args = ["serve", "--data-dir", dataDir, "--port", "0", "--http-port", "0"];
  await using second = new Process([...RIVULET_FROM_SOURCE, ...args], { env });
  await second.until("it to wait", () => second.stderr.includes(`is not mounted at ${point}`));
  assert.deepEqual(readdirSync(point), []);
  await mount();
  const [, url] = await second.until("its ready line", () => /HTTP on (\S+),/.exec(second.stderr));
  assert.deepEqual((await call(url, "/topics/orders/partitions/0/records")).map(({ value }) => value), [1]);
});

Deno.test(
  "a disk that is mounted over a node stops it, and is reported as a loss (needs root)",
  needsRoot,
  async () => {
    await using cleanup = new AsyncDisposableStack();
    const { point, mount, options, options: { dataDir, env } } = lateDisk(cleanup);
    mkdirSync(join(point, "data"));
    const args = ["serve", "--data-dir", dataDir, "--port", "0", "--http-port", "0"];
    await using first = new Process([...RIVULET_FROM_SOURCE, ...args], { env });
    const [, url] = await first.until("its ready line", () => /HTTP on (\S+),/.exec(first.stderr));
    await call(url, "/topics/orders/records", { method: "POST", body: "1" });
    await mount();
    assert.equal((await first.wait()).code, 1);
    assert.deepEqual(readdirSync(dataDir), []);

    await using second = await startRivulet(options);
    assert.match((await call(second.httpUrl, "/cluster")).problems.join(), /hides what it had stored/);
  },
);
