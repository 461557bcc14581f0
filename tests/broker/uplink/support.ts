import { recordsIn } from "../../../protocol/records.ts";
import { Site } from "../../sim/cluster/site.ts";
import { committedAt, REMOTE_IP, untilForwarded, uplinkSettings } from "../../sim/cluster/uplink.ts";
import { textOf } from "../../support/records.ts";
import { httpOf } from "../http/support.ts";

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
    arrived: async (topic = "orders", index = 0) => (await committedAt(remote, topic, index)).map(({ value }) => value),
  });
}

/** Of each record in a partition, aborted or not. */
export async function headersAt(box, topic) {
  const { log } = box.partition(topic);
  const batches = await Array.fromAsync(log.batches(0, log.endOffset));
  return batches.flatMap((batch) => [...recordsIn(batch)]).filter(({ headers }) => headers.length > 0)
    .map(({ headers }) => Object.fromEntries(headers.map(({ key, value }) => [textOf(key), textOf(value)])));
}

export const numbers = (count, from = 0) => Array.from({ length: count }, (_, at) => String(from + at));

/** Every position that has been committed at the remote. */
export async function progressAt(remote) {
  return (await committedAt(remote, "__rivulet_uplink")).flatMap(({ value }) => value ? [JSON.parse(value)] : []);
}
