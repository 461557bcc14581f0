import assert from "node:assert/strict";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { BUGS } from "./bugs.ts";

Deno.test("every bug can still be planted", () => {
  for (const [name, edits] of Object.entries(BUGS)) {
    for (const { file, good } of [edits].flat()) {
      const source = Deno.readTextFileSync(`${PROJECT_ROOT}/${file}`);
      assert(source.includes(good), `${file} has changed, so "${name}" must be planted anew`);
    }
  }
});
