import assert from "node:assert/strict";
import { SeededRandom } from "../sim/random.ts";
import { TappedCluster } from "./peer_body_target.ts";

/** Each place in `json`, with copies of the whole in which that place is missing or holds another type. */
function* misshapenCopies(json, place = "") {
  const others = [undefined, null, 0.5, "text", [], {}];
  yield [place, others.filter((other) => other?.constructor !== json?.constructor)];
  if (typeof json !== "object" || json instanceof Uint8Array) return;
  for (const [key, value] of Object.entries(json ?? {})) {
    const put = (copy) => Array.isArray(json) ? json.with(key, copy) : { ...json, [key]: copy };
    for (const [inner, copies] of misshapenCopies(value, `${place}.${key}`)) yield [inner, copies.map(put)];
  }
}

Deno.test("whatever wrong field a method's shape lets through, its handler does not trip on", async () => {
  using cluster = await TappedCluster.form(new SeededRandom(1));
  const tried = new Set();
  for (const [name, kinds] of cluster.samples) {
    const method = cluster.methods.get(name);
    for (const [kind, samples] of kinds) {
      for (const sample of samples) {
        for (const [place, copies] of misshapenCopies(sample.body)) {
          if (tried.has(`${name} ${kind} ${place}`)) continue;
          tried.add(`${name} ${kind} ${place}`);
          for (const copy of copies.filter(method.request)) await cluster.resend(method, sample, copy);
        }
      }
    }
  }
  assert(tried.size > 500);
  await cluster.checkWell();
});
