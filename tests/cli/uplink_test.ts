import assert from "node:assert/strict";
import { freePort, RIVULET_FROM_SOURCE, startRivulet, tryRun } from "../../scripts/harness/processes.ts";
import { eventually } from "../interop/broker.ts";
import { fails, findsProblems, getJson, produce, succeeds } from "./support.ts";

const uplink = (command) => ({ httpUrl }, ...args) =>
  tryRun([...RIVULET_FROM_SOURCE, "uplink", command, "--url", httpUrl, ...args]);
const [status, resend] = [uplink("status"), uplink("resend")];

Deno.test("uplink status shows what waits and why, and then that it has gone; dead letters are a problem until resend", async () => {
  const port = freePort();
  await using edge = await startRivulet({
    properties: { "uplink.bootstrap.servers": `127.0.0.1:${port}`, "uplink.topics": "orders" },
  });
  const untilState = (state) => eventually(async () => assert.equal((await getJson(edge, "/uplink")).state, state));
  await produce(edge, "orders", 1);
  await untilState("down");
  assert.match(
    await findsProblems(status(edge)),
    /is down[^]*Waiting: +1 record, the oldest for \d+ s[^]*never[^]*nothing listens there[^]*orders +orders +1/,
  );

  await using remote = await startRivulet({ port });
  await eventually(async () => assert.equal((await getJson(edge, "/uplink")).forwarded, 1));
  const { state, backlog } = JSON.parse(await succeeds(status(edge, "--json")));
  assert.deepEqual([state, backlog], ["forwarding", 0]);
  await fails(status(remote), /There is no uplink/);

  const setPolicy = async (policy) => {
    const body = JSON.stringify({ configs: { "cleanup.policy": policy } });
    await (await fetch(`${remote.httpUrl}/topics/orders`, { method: "PATCH", body })).text();
  };
  await setPolicy("compact");
  await produce(edge, "orders", "no key");
  await eventually(async () => assert.equal((await getJson(edge, "/uplink")).problems.length, 1));
  assert.match(await findsProblems(status(edge)), /runs, with 1 problem[^]*1 unsent[^]*rivulet uplink resend/);
  assert.match(await findsProblems(resend(edge)), /refused again, which leaves 1 dead letter/);
  await setPolicy("delete");
  assert.equal(await succeeds(resend(edge)), "Resent 1 dead letter.\n");
  assert.deepEqual((await getJson(edge, "/uplink")).problems, []);
});
