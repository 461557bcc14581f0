/** Gives a topic here the configs that it has at the source. */
import type { Client } from "../../protocol/client/client.ts";
import { accepted, diagnosisOf } from "../../protocol/client/refusals.ts";
import { ErrorCode, isRefusal } from "../../protocol/errors.ts";
import { alterConfigs, describeConfigs, isOwn, topicResource } from "../configs/resources.ts";
import type { Run } from "./run.ts";

/** These decide which records a topic takes and keeps, so they are copied even where the source's brokers set them. */
const ALWAYS_COPIED = [
  "cleanup.policy",
  "retention.ms",
  "retention.bytes",
  "delete.retention.ms",
  "min.compaction.lag.ms",
  "max.message.bytes",
  "message.timestamp.type",
];

/** These are about the source's machines. */
const NEVER_COPIED = [
  "min.insync.replicas",
  "unclean.leader.election.enable",
  "leader.replication.throttled.replicas",
  "follower.replication.throttled.replicas",
];

export type Configs = ReadonlyMap<string, { value: string | null; isOwn: boolean }>;

export async function configsOf(client: Client, topic: string): Promise<Configs> {
  const resource = topicResource(topic);
  const { configs } = await client.retry(async () => accepted((await describeConfigs(client, [resource]))[0]));
  return new Map(configs.map((config) => [config.name, { value: config.value, isOwn: isOwn(resource, config) }]));
}

export async function copyConfigs(run: Run, topic: string, wanted: Configs): Promise<void> {
  const present = await configsOf(run.site, topic);
  const leaveOut = (name: string, reason: string) =>
    run.addRemark(`Left out ${name}=${wanted.get(name)!.value} of topic ${topic}: ${reason}`);
  for (const [name, { value, isOwn }] of wanted) {
    const isSame = present.get(name)?.value === value;
    if (value === null || (isOwn ? isSame && present.get(name)!.isOwn : isSame || !ALWAYS_COPIED.includes(name))) {
      continue;
    }
    if (NEVER_COPIED.includes(name)) {
      if (!isSame) leaveOut(name, "it is about the source's brokers");
      continue;
    }
    try {
      // One at a time, so that a refusal costs no other.
      await run.site.retry(() => alterConfigs(run.site, topicResource(topic), [[name, value]]));
    } catch (error) {
      if (!isRefusal(error, ErrorCode.InvalidConfig) || ALWAYS_COPIED.includes(name)) throw error;
      leaveOut(name, diagnosisOf(error).problem);
    }
  }
}
