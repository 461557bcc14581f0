import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { FleetStatus } from "../../broker/fleet/judge.ts";
import { forEachConcurrently } from "../../host/async.ts";
import { type RunningBroker, startBroker } from "../../mod.ts";
import { endTxnApi } from "../../protocol/messages/end_txn.ts";
import { startKafka } from "../../scripts/harness/brokers.ts";
import { tryRun } from "../../scripts/harness/command.ts";
import { freePort } from "../../scripts/harness/ports.ts";
import { startDyingLink } from "../dying_link.ts";
import { createTopic } from "../light_client.ts";
import { median } from "../statistics.ts";
import type { Scenario } from "./scenario.ts";
import { nearAndFar } from "./uplink.ts";

const SITES = 200;
const HEARTBEAT_INTERVAL_MS = 5000;
/** The sites share one event loop and one pool of threads for their syncs. */
const AT_ONCE = 8;
const PATIENCE_MS = 180_000;
const SITE_SETTINGS = {
  "uplink.topics": "sales,stock",
  "uplink.heartbeat.interval.ms": HEARTBEAT_INTERVAL_MS,
  "log.journal.max.bytes": 0,
};
const ILL = { "shop-1": "silent", "shop-2": "disk-full", "shop-3": "dead-letters" };

export const fleet: Scenario = {
  name: "fleet",
  about: `${SITES} sites in one process feed one topic of one Kafka. One has lost its link within a transaction, ` +
    "which stays open while the others connect and forward; one has a full disk, and one has dead letters",
  isRivuletAlone: true,
  isLong: true,

  async measure(contender, { quick }) {
    await using cleanup = new AsyncDisposableStack();
    const siteCount = quick ? SITES / 10 : SITES;
    const [port, linkPort] = [freePort(), freePort()];
    const link = cleanup.use(startDyingLink(linkPort, port));
    const { properties, nearAddress } = nearAndFar(port, linkPort);
    const neverAbort = { "transaction.abort.timed.out.transaction.cleanup.interval.ms": 3_600_000 };
    cleanup.use(await startKafka({ port, heap: "1g", properties: { ...properties, ...neverAbort } }));
    const centre = { bootstrapServers: nearAddress };
    await createTopic(centre, "sales", 6);
    await createTopic(centre, "stock", 1, { "cleanup.policy": "compact" });

    const start = async (number: number, more = {}) => {
      const own = { "site.name": `shop-${number}`, "uplink.bootstrap.servers": nearAddress };
      return cleanup.use(await startBroker({ settings: { ...SITE_SETTINGS, ...own, ...more } }));
    };
    const cutOff = await start(1, { "uplink.bootstrap.servers": `127.0.0.1:${linkPort}` });
    await sell([cutOff], 1);
    await until("the first heartbeat", async () => (await get(cutOff, "/cluster")).heartbeat.ageMs !== null);
    link.dieAt(endTxnApi.key);
    await write(cutOff, "sales", "in doubt");
    await until("the link to die", () => link.isDead);

    const others: RunningBroker[] = [];
    const numbers = Array.from({ length: siteCount - 1 }, (_, at) => at + 2);
    await forEachConcurrently(numbers, AT_ONCE, async (number) => {
      others[number - 2] = await start(number, number === 2 ? { "disk.max.bytes": 64 * 2 ** 20 } : {});
    });
    await sell(others, 1);
    const forwardingSeconds = await sell(others, 2);

    const [full, refused] = others;
    await until("a full disk", async () => await write(full, "ballast", "x".repeat(500_000)) !== undefined);
    await write(refused, "stock", "no key");
    const ask = async () => {
      const startMs = performance.now();
      const command = [contender.executable!, "fleet", "status", "--json", "--bootstrap-server", nearAddress];
      const { code, stdout, stderr } = await tryRun(command);
      const seconds = (performance.now() - startMs) / 1000;
      assert.notEqual(code, 1, stderr);
      return { code, seconds, sites: (JSON.parse(stdout) as FleetStatus).sites };
    };
    await sleep(4 * HEARTBEAT_INTERVAL_MS);
    const times = [];
    for (let round = 0; round < 5; round++) {
      const { code, seconds, sites } = await ask();
      const found = sites.filter(({ state }) => state !== "healthy")
        .map(({ name, state, problems }) => [name, state === "silent" ? state : problems[0]?.kind]);
      assert.deepEqual([code, sites.length, Object.fromEntries(found)], [2, siteCount, ILL]);
      times.push(seconds);
    }
    return [
      { label: "fleet status finds the three, s", value: median(times), better: "lower", limit: 2 },
      { label: "From the last write until all are forwarded, s", value: forwardingSeconds, better: "lower", limit: 15 },
    ];
  },
};

/** Writes each site's `count`th record, and returns the seconds from the last write until the centre has committed them all. */
async function sell(sites: readonly RunningBroker[], count: number): Promise<number> {
  await forEachConcurrently(
    sites,
    AT_ONCE,
    async (site) => assert.equal(await write(site, "sales", "milk"), undefined),
  );
  const startMs = performance.now();
  for (const site of sites) {
    await until("a record to go up", async () => (await get(site, "/uplink")).forwarded === count);
  }
  return (performance.now() - startMs) / 1000;
}

/** Returns the reason if the site refuses it. */
async function write({ httpUrl }: RunningBroker, topic: string, body: string): Promise<string | undefined> {
  const response = await fetch(`${httpUrl}/topics/${topic}/records`, { method: "POST", body });
  const text = await response.text();
  return response.ok ? undefined : text;
}

async function get({ httpUrl }: RunningBroker, path: string) {
  return await (await fetch(httpUrl + path)).json();
}

async function until(goal: string, isReached: () => boolean | Promise<boolean>): Promise<void> {
  for (const deadlineMs = performance.now() + PATIENCE_MS; !await isReached(); await sleep(20)) {
    assert(performance.now() < deadlineMs, `Waited in vain for ${goal}`);
  }
}
