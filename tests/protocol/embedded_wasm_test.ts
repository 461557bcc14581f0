import assert from "node:assert/strict";
import { assemble, embeddingOf, WAT_FILES } from "../../scripts/build_wasm.ts";

Deno.test("the embedded WebAssembly is what its source assembles to", async () => {
  for (const watFile of WAT_FILES) {
    const embedded = await Deno.readTextFile(embeddingOf(watFile));
    assert.equal(embedded, await assemble(watFile), `${watFile.pathname} changed: run deno task build:wasm`);
  }
});
