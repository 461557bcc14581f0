import { fleetStatus, forgetSites, writeRecords } from "../../../broker/fleet/topic.ts";
import { Client } from "../../../protocol/client/client.ts";
import { KAFKA_PORT, Site } from "../../sim/cluster/site.ts";
import { REMOTE_IP, uplinkSettings } from "../../sim/cluster/uplink.ts";

export const TOPIC = "__rivulet_fleet";
export const INTERVAL_MS = 5000;
export const SILENCE_MS = 3 * INTERVAL_MS + 2100;

export const shopSettings = (name) => ({
  ...uplinkSettings("orders"),
  "site.name": name,
  "uplink.heartbeat.interval.ms": INTERVAL_MS,
});

/** A simulated centre, and as the site itself the cluster `shop-1`, which has no boxes yet. */
export async function withCentre({ settings = {}, centreSettings = {} } = {}) {
  const site = new Site({ seed: 1, settings: { ...shopSettings("shop-1"), ...settings } });
  const centre = site.addOutsider("centre", REMOTE_IP, centreSettings);
  await centre.start();
  let shopCount = 0;
  const withClient = async (work, { credentials, aheadMs = 0 } = {}) => {
    const { clock } = site.clientHost;
    const host = {
      ...site.clientHost,
      clock: Object.create(clock, { wallMs: { value: () => clock.wallMs() + aheadMs } }),
    };
    for (const name of ["monotonicMs", "after", "nextTurn"]) host.clock[name] = clock[name].bind(clock);
    const bootstrap = [{ host: REMOTE_IP, port: KAFKA_PORT }];
    using client = new Client(host, { bootstrap, clientId: "test", settingNames: {}, credentials });
    return await work(client);
  };
  const fleet = (options?) => withClient((client) => fleetStatus(client, TOPIC), options);
  return Object.assign(site, {
    centre,
    fleet,
    states: async (options?) => (await fleet(options)).sites.map(({ name, state }) => `${name} ${state}`),
    forget: (...names) => withClient((client) => forgetSites(client, TOPIC, names)),
    write: (key, value) =>
      withClient(async (client) =>
        writeRecords(await client.leaderOf(await client.topic(TOPIC), 0), TOPIC, [{ key, value }])
      ),
    /** A site of one box. */
    async addShop(name, settings = {}) {
      const box = site.addOutsider(`box${++shopCount}`, `10.9.1.${shopCount}`, { ...shopSettings(name), ...settings });
      await box.start();
      await site.sleep(1000);
      return box;
    },
    async formCluster(count) {
      for (let i = 0; i < count; i++) site.addBox({ expect: count }).start();
      await site.untilHealthy();
      await site.sleep(3 * INTERVAL_MS);
    },
  });
}
