/** Runs docs/two-shops.md in one shell. A `text` block after a `sh` block is what that must print; "…" matches anything. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { freePort, isFree } from "../../scripts/harness/ports.ts";
import { Process, RIVULET_FROM_SOURCE } from "../../scripts/harness/processes.ts";
import { temporaryDirectory } from "../support/real.ts";

const HTTP_PORT_DISTANCE = 1010;
const END_OF_BLOCK = "=== end of block ===";
const TIMEOUT_SECONDS = 120;

function freePortWithHttp() {
  const port = freePort();
  return isFree(port - HTTP_PORT_DISTANCE) ? port : freePortWithHttp();
}

Deno.test("the manual takes a reader from nothing to two secured shops and a centre", async () => {
  using directory = temporaryDirectory();
  const ports = new Map();
  const page = Deno.readTextFileSync(join(PROJECT_ROOT, "docs/two-shops.md"))
    .replace(/\b909\d\b/g, (port) => ports.getOrInsertComputed(port, freePortWithHttp));
  const blocks = [...page.matchAll(/^```sh\n([^]*?)^```\n(?:\n```text\n([^]*?)^```)?/gm)];
  assert.equal(blocks.filter(([, , printed]) => printed).length, page.match(/^```text/gm).length);

  const command = RIVULET_FROM_SOURCE.map((word) => `'${word}'`).join(" ");
  Deno.writeTextFileSync(join(directory.path, "rivulet"), `#!/bin/sh\nexec ${command} "$@"\n`, { mode: 0o700 });
  const script = [
    `set -eo pipefail; trap 'kill $(jobs -p) 2> /dev/null || true; wait; tail ./*.log >&2' EXIT`,
    ...blocks.map(([, block]) => `${block}echo '${END_OF_BLOCK}'`),
  ].join("\n");
  const env = { PATH: `${directory.path}:${Deno.env.get("PATH")}`, XDG_STATE_HOME: directory.path };
  // timeout ends the whole process group, and so the brokers too.
  await using shell = new Process(["timeout", `${TIMEOUT_SECONDS}`, "bash", "-c", script], {
    cwd: directory.path,
    env,
  });
  const outputs = (await shell.succeed(2000 * TIMEOUT_SECONDS)).stdout.split(`${END_OF_BLOCK}\n`);
  assert.equal(outputs.length, blocks.length + 1);
  for (const [at, [, , printed]] of blocks.entries()) {
    if (printed) assert.match(outputs[at], new RegExp(`^${printed.split("…").map(RegExp.escape).join(".*")}$`));
  }
});
