import assert from "node:assert/strict";
import { startBroker } from "../../mod.ts";
import { RIVULET_FROM_SOURCE, run, tryRun } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../support/real.ts";
import { commandsAt, fails, sharedRealBroker, succeeds } from "./support.ts";

const LONG_NAME = "t".repeat(249);
/** The last is larger than an ordinary entry. */
const VALUES = ["a", "b".repeat(900_000), "c".repeat(3_000_000)];

const broker = sharedRealBroker({ "message.max.bytes": 4_000_000 });
const backupCommand = (file) => [...RIVULET_FROM_SOURCE, "backup", file, "--url", broker.httpUrl];
const backup = (file) => tryRun(backupCommand(file));
/** In `script`, "$@" is the command. */
const inShell = (script, file) => tryRun(["bash", "-o", "pipefail", "-c", script, "-", ...backupCommand(file)]);
const restore = (file, dataDir) => tryRun([...RIVULET_FROM_SOURCE, "restore", file, "--data-dir", dataDir]);
const namesIn = (path) => [...Deno.readDirSync(path)].map(({ name }) => name).sort();

Deno.test.beforeAll(async () => {
  const client = await broker.connect();
  await client.createTopic(LONG_NAME);
  for (const value of VALUES) assert.equal((await client.produce(LONG_NAME, [value])).errorCode, 0);
});

Deno.test("backup writes a private file that tar lists, and restore refuses it once it is cut off", async () => {
  using directory = temporaryDirectory();
  const file = `${directory.path}/shop.tar`;
  const { code, stdout, stderr } = await backup(file);
  assert.deepEqual([code, stdout, stderr], [0, "", `Backed up 1 topic (3.9 MB) to ${file}.\n`]);
  assert.deepEqual([namesIn(directory.path), Deno.statSync(file).mode & 0o777], [["shop.tar"], 0o600]);
  const listing = await run(["tar", "-tf", file]);
  assert.equal(listing.stderr, "");
  assert.deepEqual(
    listing.stdout.replace(/\.[\da-f]{8}\./g, ".").replaceAll("rivulet-backup/", "").trimEnd().split("\n"),
    ["manifest.json", ...[0, 2].map((offset) => `${LONG_NAME}-0/${`${offset}`.padStart(20, "0")}.log`), "end.txt"],
  );

  await fails(restore(file, directory.path), /it holds shop.tar; pass an empty directory/);
  await Deno.truncate(file, 2_000_000);
  const dataDir = `${directory.path}/data`;
  await fails(restore(file, dataDir), /Cannot restore from .*: it is cut off after 2000000 bytes/);
  await assert.rejects(startBroker({ dataDir, port: 0 }), /a restore to it did not finish/);
});

Deno.test("a backup goes through a pipe into a directory that starts", async () => {
  using directory = temporaryDirectory();
  const restoring = [...RIVULET_FROM_SOURCE, "restore", "-", "--data-dir", directory.path].map((word) => `'${word}'`);
  const printed = await succeeds(inShell(`"$@" 2>/dev/null | ${restoring.join(" ")}`, "-"));
  assert.match(printed, /^Restored 1 topic \(3.9 MB\) to /);
  await using restored = await startBroker({ dataDir: directory.path, port: 0 });
  assert.deepEqual((await commandsAt(restored).records(LONG_NAME)).map(({ value }) => value), VALUES);
});

Deno.test("a backup that fails leaves the last one as it was, and does not keep the next from starting", async () => {
  using directory = temporaryDirectory();
  const file = `${directory.path}/shop.tar`;
  await Deno.writeTextFile(file, "the last one");
  await fails(inShell(`trap '' XFSZ; ulimit -f 2000; "$@"`, file), /Cannot write .*: File too large/);
  assert.deepEqual([namesIn(directory.path), await Deno.readTextFile(file)], [["shop.tar"], "the last one"]);
  await fails(inShell('"$@" | head -c 1 >/dev/null', "-"), /the reader of standard output has gone/);
  await fails(backup(directory.path), /it is not a regular file/);
  await fails(restore(file, `${directory.path}/data`), /it is cut off after 12 bytes/);
  assert.deepEqual(namesIn(directory.path), ["shop.tar"]);
});
