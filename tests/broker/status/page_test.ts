import assert from "node:assert/strict";
import { CONDITION_KINDS, LOSS_KINDS } from "../../../broker/base/problem.ts";

Deno.test("the manual lists every kind of problem", () => {
  const page = Deno.readTextFileSync(new URL("../../../docs/problems.md", import.meta.url));
  assert.deepEqual([...CONDITION_KINDS, ...LOSS_KINDS].filter((kind) => !page.includes(`\`${kind}\``)), []);
});
