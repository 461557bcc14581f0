import assert from "node:assert/strict";
import { ClientTraffic } from "../../../broker/base/client_traffic.ts";
import { Quotas } from "../../../broker/access/quotas.ts";
import { Image } from "../../../broker/metadata/image.ts";
import { describeStatus } from "../../../cli/cluster/status.ts";
import { brokerWith } from "../http/support.ts";
import { assertHas, metricsOf } from "../status/support.ts";
import { setQuota, write } from "./support.ts";

Deno.test("the status and the metrics name the busiest clients, as text, until they fall quiet", async () => {
  using sim = await brokerWith([[]]);
  const name = 'cam"\n\x1b[2J';
  await setQuota(sim.client, { "client-id": name }, { producer_byte_rate: 1000 });
  await write(sim.client, 100);
  await write(await sim.connect(name), 30_000);
  const status = await sim.http.get("/cluster");
  assert.deepEqual(status.busiestClients.map((it) => [it.clientId, it.isThrottled]), [[name, true], ["test", false]]);
  assert.match(describeStatus(status, "box").at(-2), /^cam"\\n\\u001b\[2J +ANONYMOUS +1 .* yes$/);
  assertHas(await metricsOf(sim), {
    'client_throttled{user="ANONYMOUS",client_id="cam\\"\\n\x1b[2J"}': 1,
    'client_out_bytes_per_second{user="ANONYMOUS",client_id="test"}': 0,
  });
  await sim.sleep(30_000);
  assert.deepEqual((await sim.http.get("/cluster")).busiestClients, []);
});

Deno.test("a flood of client ids makes a node forget the least busy, but not the busiest nor their debt", () => {
  const clock = { monotonicMs: () => 0 };
  const clients = new ClientTraffic(clock);
  const image = Image.of([{
    kind: "quota",
    quota: { entity: { clientId: null }, rates: { producer_byte_rate: 100 } },
  }]);
  const quotas = new Quotas({ host: { clock }, metadata: { image }, meters: { clients } });
  const charge = (clientId, bytes) => quotas.accountOf("User:ana", clientId).charge("producer_byte_rate", bytes);
  charge("busy", 5000);
  assert.equal(charge("first", 1100), 1000);
  for (let i = 0; i < 20_000; i++) charge(`${i}`.padEnd(1000, "x"), 1200);
  assert.deepEqual([charge("busy", 0), charge("first", 0)], [40_000, 0]);
  assert.deepEqual(clients.busiest.map(({ clientId }) => clientId.length), [4, ...Array(9).fill(256)]);
});
