import { readMarker } from "../../../protocol/marker.ts";
import { createAclsApi } from "../../../protocol/messages/create_acls.ts";
import { deleteRecordsApi } from "../../../protocol/messages/delete_records.ts";
import { recordsIn } from "../../../protocol/records.ts";
import { Site } from "../../sim/cluster/site.ts";
import { committedAt, REMOTE_IP, untilForwarded, uplinkSettings } from "../../sim/cluster/uplink.ts";
import { textOf } from "../../support/records.ts";
import { logIn } from "../../support/sasl.ts";
import { httpOf } from "../http/support.ts";
import { aclOf } from "../security/support.ts";

export const QUICK_CHORES = { "log.retention.check.interval.ms": 1000, "log.cleaner.backoff.ms": 1000 };

/** A simulated site that forwards `orders` and `sensors.*`, with its `remote` and an admin's connection to that. */
export async function siteWithUplink({ nodes = 1, settings = {}, remoteSettings = {}, seed = 1 } = {}) {
  const site = new Site({ seed, settings: { expect: nodes, ...uplinkSettings("orders,sensors\\..*"), ...settings } });
  const remote = site.addOutsider("remote", REMOTE_IP, remoteSettings);
  await remote.start();
  for (let i = 0; i < nodes; i++) site.addBox().start();
  await site.untilHealthy();
  return Object.assign(site, {
    remote,
    admin: await remote.connect(),
    http: httpOf(site.boxes[0].machine),
    status: () => httpOf(site.running[0].machine).get("/uplink"),
    untilForwarded: () => untilForwarded(site),
    /** Returns what restores the link. */
    cutLink: () => site.lan.isolate(remote.machine),
    deleteBelow(offset) {
      const topics = [{ name: "orders", partitions: [{ partitionIndex: 0, offset }] }];
      return site.atLeader("orders", 0, (client) => client.call(deleteRecordsApi, { topics, timeoutMs: 1000 }));
    },
    arrived: async (topic = "orders", index = 0) => (await committedAt(remote, topic, index)).map(({ value }) => value),
  });
}

/** The remote wants a login, and knows no user but its admin yet. */
export async function siteWithLogin(more = {}) {
  const settings = {
    "uplink.security.protocol": "SASL_PLAINTEXT",
    "uplink.sasl.username": "shop",
    "uplink.sasl.password": "hunter2",
    ...more,
  };
  const site = await siteWithUplink({ settings, remoteSettings: { "admin.password": "secret" } });
  await logIn(site.admin, "admin", "secret");
  site.allow = (...permission) => site.admin.call(createAclsApi, { creations: [aclOf("shop", "All", ...permission)] });
  site.untilError = (pattern) =>
    site.world.until(
      `${pattern}`,
      async () => await site.sleep(500) ?? pattern.test((await site.status()).lastError?.message),
      60_000,
    );
  for (const topic of ["orders", "sensors.door"]) await site.http.post(`/topics/${topic}/records`, "0");
  return site;
}

/** Of each record in a partition, aborted or not. */
export async function headersAt(box, topic) {
  const { log } = box.partition(topic);
  const batches = await Array.fromAsync(log.batches(0, log.endOffset));
  return batches.flatMap((batch) => [...recordsIn(batch)]).filter(({ headers }) => headers.length > 0)
    .map(({ headers }) => Object.fromEntries(headers.map(({ key, value }) => [textOf(key), textOf(value)])));
}

export const numbers = (count, from = 0) => Array.from({ length: count }, (_, at) => String(from + at));

export const named = (prefix, count) => numbers(count).map((n) => prefix + n);

/** Every position that has been committed at the remote. */
export async function progressAt(remote) {
  const { partitions } = remote.services.metadata.image.topics.get("__rivulet_uplink");
  const records = await Promise.all(partitions.map((_, index) => committedAt(remote, "__rivulet_uplink", index)));
  return records.flat().flatMap(({ key, value }) => value && !key.includes("#") ? [JSON.parse(value)] : []);
}

/** Calls back for each request of that API that is on its way to the remote. Its key follows its length. */
export function onRequest(site, { key }, callback) {
  site.lan.tap = (packet, { remoteAddress }) => remoteAddress.host === REMOTE_IP && packet[5] === key && callback();
}

/** The bytes of a partition's transactions, by their outcome. */
export async function transactionBytesAt(box, topic) {
  const { log } = box.partition(topic);
  const bytes = { committed: 0, aborted: 0, open: 0 };
  for await (const batch of log.batches(0, log.endOffset)) {
    const marker = readMarker(batch);
    if (marker) bytes[marker.isCommit ? "committed" : "aborted"] += bytes.open;
    bytes.open = marker ? 0 : bytes.open + batch.length;
  }
  return bytes;
}
