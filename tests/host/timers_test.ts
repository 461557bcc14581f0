import assert from "node:assert/strict";
import { Timers } from "../../host/deno/timers.ts";

Deno.test("long timers that share one of Deno's ring or are cancelled each by itself", async () => {
  const timers = new Timers();
  const rung = [];
  const last = Promise.withResolvers();
  const cancelled = timers.after(3000, () => rung.push("cancelled"));
  timers.after(3000, () => {
    rung.push("first");
    overtaken[Symbol.dispose]();
  });
  const overtaken = timers.after(3000, () => rung.push("overtaken"));
  timers.after(3000, last.resolve);
  cancelled[Symbol.dispose]();
  timers.after(3_600_000, () => rung.push("alone"))[Symbol.dispose](); // Otherwise it would keep the process alive.
  await last.promise;
  assert.deepEqual(rung, ["first"]);
});
