/** The metrics whose labels users choose, and whose number must therefore be bounded. */
import { lagsOf } from "../../access/lag.ts";
import { summariesOf } from "../../access/groups.ts";
import type { StatusContext } from "../context.ts";
import type { Exposition } from "./exposition.ts";
import type { Flow } from "../../base/traffic.ts";
import { unlessSlow } from "../vitals.ts";

const MAX_SERIES = 1000;
/** A group's id may take 32 KB. Long ones are left out, since two truncated ids could be equal. */
const MAX_GROUP_ID_LENGTH = 255;

export async function exposeTopicsAndGroups(out: Exposition, context: StatusContext): Promise<void> {
  const omittedTopics = exposeTopics(out, context);
  const omittedLags = await exposeLags(out, context);
  out.gauge("rivulet_omitted_series", "Topics and group lags that are left out to bound this page.", [
    [{ of: "topic" }, omittedTopics],
    [{ of: "group" }, omittedLags],
  ]);
}

/** Exposes the topics with the most traffic. Returns how many are left out. */
function exposeTopics(
  out: Exposition,
  { metadata: { image }, meters: { traffic } }: Pick<StatusContext, "metadata" | "meters">,
): number {
  traffic.forgetDeletedTopics(image.topicsById);
  const bytesOf = ([, { bytesIn, bytesOut }]: [string, Flow]) => bytesIn + bytesOut;
  const shown = [...traffic.byTopicId].sort((a, b) => bytesOf(b) - bytesOf(a)).slice(0, MAX_SERIES);
  const each = (figure: keyof Flow) =>
    shown.map(([id, flow]) => [{ topic: image.topicsById.get(id)!.name }, flow[figure]] as const);
  out.counter("rivulet_topic_in_bytes_total", "Record batches that clients wrote to a topic.", each("bytesIn"));
  out.counter("rivulet_topic_out_bytes_total", "Record batches that clients read from a topic.", each("bytesOut"));
  out.counter("rivulet_topic_in_records_total", "Records that clients wrote to a topic.", each("recordsIn"));
  out.counter("rivulet_topic_out_records_total", "Records that clients read from a topic.", each("recordsOut"));
  return traffic.byTopicId.size - shown.length;
}

/** Exposes the greatest lags of the groups that this node coordinates. Returns how many are left out. */
async function exposeLags(
  out: Exposition,
  { host, groups, router }: Pick<StatusContext, "host" | "groups" | "router">,
): Promise<number> {
  const own = groups.serving().flatMap((shard) => summariesOf(shard));
  const positions = await unlessSlow(host.clock, lagsOf(router, own)) ?? [];
  const lags = positions.flatMap((ofGroup, at) =>
    [...Map.groupBy(ofGroup, ({ topic }) => topic)]
      // A sum that lacked a partition would look like progress.
      .filter(([, partitions]) => partitions.every(({ lag }) => lag !== null))
      .map(([topic, partitions]) => ({
        labels: { group: own[at].groupId, topic },
        lag: partitions.reduce((sum, { lag }) => sum + lag!, 0),
      }))
  );
  const shown = lags.filter(({ labels }) => labels.group.length <= MAX_GROUP_ID_LENGTH)
    .sort((a, b) => b.lag - a.lag).slice(0, MAX_SERIES);
  out.gauge(
    "rivulet_group_lag_records",
    "Records after a group's committed offsets in a topic.",
    shown.map(({ labels, lag }) => [labels, lag]),
  );
  return lags.length - shown.length;
}
