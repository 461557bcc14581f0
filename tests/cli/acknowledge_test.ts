import assert from "node:assert/strict";
import { brokerWithLoss } from "../support/broker_with_loss.ts";
import { cluster, fails, findsProblems, getJson, succeeds } from "./support.ts";

Deno.test("acknowledge shows a loss, asks first, and refuses an id from before the loss grew", async () => {
  await using broker = await brokerWithLoss();
  const run = (...args) => cluster([...args, "--url", broker.httpUrl]);
  const [, id] = /damaged-records, critical, loss (\w+) of/.exec(await findsProblems(run("status")));
  await broker.lose();
  await fails(run("acknowledge", id), /^Nothing was changed: no loss has the id/);
  assert.match(await fails(run("acknowledge"), /pass --yes/), /2 such events, which concern 6 record/);
  assert.match(await succeeds(run("acknowledge", "--yes")), /were damaged.*\nAcknowledged 1 loss\.\n$/s);
  assert.deepEqual((await getJson(broker, "/cluster")).problems, []);
});
