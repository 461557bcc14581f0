import assert from "node:assert/strict";
import { Turns } from "../../broker/base/turns.ts";
import { denoHost } from "../../host/deno/mod.ts";
import { silentLogger } from "../support/real.ts";

Deno.test("a socket is read within a few steps of a loop that gives way", async () => {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  using client = await Deno.connect(listener.addr);
  using server = await listener.accept();
  const turns = new Turns(denoHost(silentLogger).clock);
  let hasArrived = false;
  server.read(new Uint8Array(1)).then(() => hasArrived = true);
  await turns.giveWay();
  await client.write(Uint8Array.of(1));
  let steps = 0;
  for (; !hasArrived; steps++) {
    for (const endMs = performance.now() + 3; performance.now() < endMs;);
    await turns.giveWay();
  }
  assert(steps <= 10, `${steps} steps`);
});
