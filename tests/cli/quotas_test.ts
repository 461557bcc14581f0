import assert from "node:assert/strict";
import { realBroker } from "../support/real.ts";
import { commandsAt, fails } from "./support.ts";

Deno.test("configs sets, shows and removes quotas", async () => {
  await using broker = await realBroker();
  const { attempt, run, json } = commandsAt(broker);
  assert.equal(
    await run("configs alter --client camera --add-config producer_byte_rate=500"),
    "Set producer_byte_rate for client camera.\n",
  );
  await run(
    "configs alter --entity-type clients --entity-default --entity-type users --entity-name ana --add-config consumer_byte_rate=7",
  );
  await fails(attempt("configs alter --user-defaults --add-config request_percentage=5"), /not "request_percentage"/);
  assert.match(await run("configs alter --client camera --delete-config producer_byte_rate"), /^Reset /);
  assert.deepEqual(await json("configs describe --entity-type clients"), [
    { user: "ana", clientId: "<default>", name: "consumer_byte_rate", value: 7 },
  ]);
});
