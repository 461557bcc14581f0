import assert from "node:assert/strict";
import { circles, upwardImports } from "../../scripts/check_layers.ts";

const graphOf = (imports) => new Map(Object.entries(imports));

Deno.test("a file may import from its own folder and from lower layers", () => {
  const graph = graphOf({
    "broker/kafka/server.ts": ["broker/kafka/handlers/fetch.ts", "broker/services.ts", "host/mod.ts"],
  });
  assert.deepEqual(upwardImports(graph), []);
});

Deno.test("an import from a higher layer, or from a neighbour in the same one, is reported", () => {
  const graph = graphOf({ "broker/http/app.ts": ["broker/broker.ts", "broker/kafka/server.ts"] });
  assert.deepEqual(upwardImports(graph), [
    "broker/http/app.ts may not import broker/broker.ts",
    "broker/http/app.ts may not import broker/kafka/server.ts",
  ]);
});

Deno.test("a folder that is in no layer is refused", () => {
  assert.throws(() => upwardImports(graphOf({ "broker/new/mod.ts": [] })), /is in no layer/);
});

Deno.test("a circle is reported once, without the files that only lead to it", () => {
  assert.deepEqual(circles(graphOf({ a: ["b"], b: ["c"], c: ["b"] })), ["A circle: b → c → b"]);
});

Deno.test("two paths to one file are no circle", () => {
  assert.deepEqual(circles(graphOf({ a: ["b", "c"], b: ["d"], c: ["d"] })), []);
});
