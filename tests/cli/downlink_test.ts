import assert from "node:assert/strict";
import { freePort, RIVULET_FROM_SOURCE, startRivulet, tryRun } from "../../scripts/harness/processes.ts";
import { eventually } from "../interop/broker.ts";
import { fails, findsProblems, getJson, produce, succeeds } from "./support.ts";

const status = ({ httpUrl }) => tryRun([...RIVULET_FROM_SOURCE, "downlink", "status", "--url", httpUrl]);

Deno.test("downlink status says why nothing comes, and then that all has", async () => {
  const port = freePort();
  await using shop = await startRivulet({
    properties: { "uplink.bootstrap.servers": `127.0.0.1:${port}`, "downlink.topics": "prices" },
  });
  await eventually(async () => assert.equal((await getJson(shop, "/downlink")).state, "down"));
  assert.match(await findsProblems(status(shop)), /is down[^]*Waiting: +unknown[^]*nothing listens there/);

  await using centre = await startRivulet({ port });
  await produce(centre, "prices", 1);
  await eventually(async () => assert.equal((await getJson(shop, "/downlink")).copied, 1));
  assert.match(await succeeds(status(shop)), /works[^]*Copied: +1 record[^]*prices +0/);
  await fails(status(centre), /There is no downlink/);
});
