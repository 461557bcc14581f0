import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { run } from "../../scripts/harness/command.ts";

Deno.test("mutated input neither crashes a parser, nor hangs it, nor makes memory grow", async () => {
  const main = fileURLToPath(new URL("main.ts", import.meta.url));
  const { stdout } = await run([Deno.execPath(), "run", "-A", "--v8-flags=--expose-gc", main, "10000"]);
  assert.match(stdout, /10000 inputs passed/);
});
