/** Each way to install, run outside the checkout by a user who is not root. */
import assert from "node:assert/strict";
import { chmodSync, copyFileSync, cpSync, existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { buildExecutable } from "../../scripts/compile/build.ts";
import { faultsWith16KbPages } from "../../scripts/compile/page_size.ts";
import { V8_FLAGS } from "../../scripts/compile/runtime_flags.ts";
import { denoFor } from "../../scripts/compile/targets.ts";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { freePort, run, startRivulet, tryRun } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../../scripts/harness/temporary.ts";
import { interopTest } from "./toolchains.ts";

const NOBODY = 65534;
const IS_ROOT = Deno.uid() === 0;
const AS_USER = IS_ROOT ? ["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"] : [];
const ELF_MACHINES = { x86_64: 62, aarch64: 183 };

interopTest("the executable works once copied elsewhere", ["setpriv"], async () => {
  await using cleanup = new AsyncDisposableStack();
  const program = join(await publicDirectory(cleanup), "rivulet");
  // The release workflow names what it is about to publish.
  const given = Deno.env.get("EXECUTABLE");
  if (given) copyFileSync(given, program);
  else await buildExecutable(program, { env: { HTTPS_PROXY: `http://127.0.0.1:${freePort()}`, NO_PROXY: "" } });
  await exercise(program);
});

interopTest("npm installs a working rivulet", ["git", "npm", "setpriv"], async (t) => {
  await using cleanup = new AsyncDisposableStack();
  const [repository, root] = [await temporaryDirectory(cleanup), await publicDirectory(cleanup)];
  await commitWorkTree(repository);
  const npm = (...args) => ["npm", ...args, "--prefer-offline", "--no-audit", "--no-fund"];
  const install = (prefix, ...args) => npm("install", "--global", "--prefix", join(root, prefix), ...args);
  const slowly = { cwd: root, timeoutMs: 600_000 };

  await t.step("but not from git without --install-links, and says so", async () => {
    const { code, stderr } = await tryRun(install("linked", `git+file://${repository}`), slowly);
    assert.notEqual(code, 0);
    assert.match(stderr, /without --install-links; add that/);
  });
  await run(install("from git", "--install-links", `git+file://${repository}`), slowly);
  const { stdout } = await run(npm("pack", "--pack-destination", root), { ...slowly, cwd: repository });
  await run(install("from tarball", join(root, stdout.trim().split("\n").at(-1))), slowly);
  assert.equal((await run(["git", "status", "--porcelain"], { cwd: repository })).stdout, "");

  for (const prefix of ["from git", "from tarball"]) {
    await t.step(prefix, async () => {
      const commandLine = await exercise(join(root, prefix, "bin", "rivulet"));
      assert.ok(commandLine.includes(`--v8-flags=${V8_FLAGS.join(",")}`));
    });
  }

  await t.step("which says what to do if its Deno was left out", async () => {
    rmSync(join(root, "from tarball/lib/node_modules/rivulet/node_modules"), { recursive: true });
    const { code, stderr } = await tryRun([join(root, "from tarball/bin/rivulet"), "--help"]);
    assert.equal(code, 1);
    assert.match(stderr, /^Cannot find the Deno that comes with Rivulet/);
  });
});

interopTest("each target gets the Deno of its architecture", ["npm", "tar"], async () => {
  for (const [target, machine] of Object.entries(ELF_MACHINES)) {
    assert.equal(readFileSync(await denoFor(target)).readUInt16LE(18), machine);
  }
});

interopTest("the Deno for arm64 suits 16 KB pages", ["npm", "tar"], async () => {
  assert.deepEqual(faultsWith16KbPages(readFileSync(await denoFor("aarch64"))), []);
});

/** Serves, produces, consumes, opens the console and stops. Returns the broker's command line. */
async function exercise(program) {
  await using cleanup = new AsyncDisposableStack();
  const home = await temporaryDirectory(cleanup);
  if (IS_ROOT) Deno.chownSync(home, NOBODY, NOBODY);
  const rivulet = [...AS_USER, "env", "-i", "-C", home, `HOME=${home}`, "PATH=/usr/bin:/bin", program];

  await using broker = await startRivulet({ command: rivulet, dataDir: "data" });
  const proc = (name) => readFileSync(`/proc/${broker.pid}/${name}`, "utf8");
  assert.match(proc("status"), /^Uid:\s+[1-9]/m);
  const commandLine = proc("cmdline");

  const topic = ["--bootstrap-server", broker.bootstrapServers, "--topic", "orders"];
  await run([...rivulet, "produce", ...topic], { input: "tea\n21.5 °C\n" });
  const consumed = await run([...rivulet, "consume", ...topic, "--from-beginning", "--max-messages", "2"]);
  assert.equal(consumed.stdout, "tea\n21.5 °C\n");

  const page = await (await fetch(broker.httpUrl, { headers: { accept: "text/html" } })).text();
  const [, script] = /<script[^>]* src="([^"]+)"/.exec(page);
  const response = await fetch(new URL(script, broker.httpUrl));
  assert.match(response.headers.get("content-type"), /javascript/);
  assert.match(await response.text(), /function Console\(/);

  const second = await tryRun([...rivulet, "serve", "--data-dir", "data", "--port", "0"]);
  assert.equal(second.code, 1);
  assert.match(second.stderr, /^[^\n]*data[^\n]*\n$/);

  const { code, stderr } = await broker.stop();
  assert.equal(code, 0);
  assert.match(stderr, /Stopping on SIGTERM[^]*Stopped\n$/);
  return commandLine;
}

async function publicDirectory(cleanup) {
  const directory = await temporaryDirectory(cleanup);
  chmodSync(directory, 0o755);
  return directory;
}

/** A repository of the files as they are now, committed or not. */
async function commitWorkTree(repository) {
  const listing = await run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: PROJECT_ROOT,
  });
  for (const file of listing.stdout.split("\0").slice(0, -1)) {
    if (existsSync(join(PROJECT_ROOT, file))) cpSync(join(PROJECT_ROOT, file), join(repository, file));
  }
  const git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@localhost"];
  for (const args of [["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]]) await run([...git, ...args]);
}
