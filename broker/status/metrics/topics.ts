/** The metrics whose labels users choose, and whose number must therefore be bounded. */
import { forEachGroupLag, measureTopics, topicIdsReadIn } from "../../access/lag.ts";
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
  { host, groups, router, metadata: { image } }: Pick<StatusContext, "host" | "groups" | "router" | "metadata">,
): Promise<number> {
  const shards = groups.serving();
  const topicIds = shards.values().flatMap((shard) => topicIdsReadIn(image, shard));
  const topics = await unlessSlow(host.clock, measureTopics(router, image, topicIds)) ?? new Map();
  const shown: [labels: { group: string; topic: string }, lag: number][] = [];
  const keepGreatest = () => shown.sort(([, a], [, b]) => b - a).splice(MAX_SERIES);
  let count = 0;
  let greatestOmitted = -1;
  for (const shard of shards) {
    await forEachGroupLag(host.clock, image, shard, topics, (group, lags) => {
      for (const [topic, lag] of lags) {
        if (lag === null) continue;
        count++;
        if (lag > greatestOmitted && group.length <= MAX_GROUP_ID_LENGTH) shown.push([{ group, topic }, lag]);
      }
      if (shown.length >= 2 * MAX_SERIES) greatestOmitted = keepGreatest()[0][1];
    });
  }
  keepGreatest();
  out.gauge("rivulet_group_lag_records", "Records of a topic that a group has yet to commit or acknowledge.", shown);
  return count - shown.length;
}
