import assert from "node:assert/strict";
import { Mistakes } from "../../cli/site/mistakes.ts";
import { SiteFacts } from "../../cli/site/site_facts.ts";
import { planTopics } from "../../cli/site/topics.ts";
import { Client } from "../../protocol/client/client.ts";
import { KAFKA_PORT, Site } from "../sim/cluster/site.ts";
import { uplinkSettings } from "../sim/cluster/uplink.ts";

Deno.test("a prune spares the dead letters of a node that is stopped", async () => {
  using site = new Site({ settings: { expect: 3 } });
  const sender = site.addBox({ ...uplinkSettings("orders"), "uplink.dead.letter.topic": "refused" });
  for (const box of [sender, site.addBox(), site.addBox()]) box.start();
  await site.world.until("three nodes", () => site.image?.brokers.length === 3 && site.image.voters.length === 3);
  for (const name of ["refused", "surplus"]) await site.createTopic(name);
  await sender.stop();

  const bootstrap = [{ host: site.running[0].machine.ip, port: KAFKA_PORT }];
  using client = new Client(site.clientHost, { bootstrap, clientId: "test", settingNames: {} });
  const planning = { client, facts: await SiteFacts.read(client), mistakes: new Mistakes("site.yaml"), prunes: true };
  const { removals } = await planTopics(planning, []);
  assert.deepEqual(removals.flatMap(({ changes }) => changes).map(({ name }) => name), ["surplus"]);
});
