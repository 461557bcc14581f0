import assert from "node:assert/strict";
import { downlinkSettings, readableAt, untilCopied } from "../../sim/cluster/downlink.ts";
import { Site } from "../../sim/cluster/site.ts";
import { REMOTE_IP } from "../../sim/cluster/uplink.ts";
import { httpOf } from "../http/support.ts";
import { QUICK_CHORES } from "../uplink/support.ts";

/** A simulated site that copies `prices` and `config.*`. `prepare` has the `centre` before the site starts. */
export async function siteWithDownlink({ nodes = 1, settings = {}, centreSettings = {}, configs = {}, prepare } = {}) {
  const ownSettings = { expect: nodes, ...QUICK_CHORES, ...downlinkSettings("prices,config\\..*"), ...settings };
  const site = new Site({ seed: 1, settings: ownSettings });
  const centre = site.addOutsider("centre", REMOTE_IP, { ...QUICK_CHORES, ...centreSettings });
  const http = () => httpOf(site.running[0].machine);
  await centre.start();
  Object.assign(site, {
    centre,
    admin: await centre.connect(),
    status: () => http().get("/downlink"),
    call: (...args) => http().call(...args),
    losses: async () => (await http().get("/cluster")).problemDetails.filter(({ loss }) => loss),
    untilCopied: (...topics) => untilCopied(site, centre, topics.length > 0 ? topics : ["prices"]),
    untilStatus: (holds) =>
      site.world.until(`${holds}`, async () => await site.sleep(500) ?? holds(await site.status()), 120_000),
    /** Returns what restores the link. */
    cutLink: () => site.lan.isolate(centre.machine),
    copied: async (topic = "prices", index = 0) =>
      (await readableAt(site.leader(topic, index), topic, index)).map(({ offset, value }) => `${offset}:${value}`),
    async assertSame(topic = "prices", index = 0) {
      await site.untilCopied(topic);
      assert.deepEqual(
        await readableAt(site.leader(topic, index), topic, index),
        await readableAt(centre, topic, index),
      );
    },
  });
  if (prepare) await prepare(site);
  else await site.admin.createTopic("prices", { configs });
  for (let i = 0; i < nodes; i++) site.addBox().start();
  await site.untilHealthy();
  return site;
}
