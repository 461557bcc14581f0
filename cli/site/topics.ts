/** Makes topics match the file. */
import { OPERATIONS } from "../../protocol/acl.ts";
import { ErrorCode, quote } from "../../protocol/errors.ts";
import { createPartitionsApi } from "../../protocol/messages/create_partitions.ts";
import { createTopicsApi } from "../../protocol/messages/create_topics.ts";
import { deleteTopicsApi } from "../../protocol/messages/delete_topics.ts";
import { metadataApi } from "../../protocol/messages/metadata.ts";
import { topicResource } from "../configs/resources.ts";
import { ADMIN_TIMEOUT_MS as timeoutMs } from "../connect.ts";
import { count } from "../wording.ts";
import { blameConfigs, planConfigs, refuseThrottles } from "./configs.ts";
import { describeTopics, type TopicDescription } from "./description.ts";
import { MAX_MISTAKES_SHOWN, WHOLE_FILE } from "./mistakes.ts";
import { inOrderOf, type Plan, type Planning, refusedOf, type Step, stepFor } from "./plan.ts";
import type { WantedTopic } from "./site_file.ts";

type Existing = WantedTopic & { readonly present: TopicDescription };

const BROKER_DEFAULT = -1;

export async function planTopics(planning: Planning, wanted: readonly WantedTopic[]): Promise<Plan> {
  const { client, facts, mistakes } = planning;
  const names = new Set(wanted.map(({ name }) => name));
  const all = await describeTopics(client, (name) => names.has(name) || !facts.isKeptByBroker(name));
  const present = new Map(all.map((topic) => [topic.name, topic]));
  const spellings = new Map<string, WantedTopic>();
  for (const topic of wanted) {
    const twin = spellings.getOrInsert(topic.name.replaceAll("_", "."), topic);
    if (twin !== topic) mistakes.add(topic, `Topic ${topic.name} differs from ${twin.name} only in '.' and '_'`);
    if (!present.has(topic.name) && facts.isNamedIn("downlink.topics", topic.name)) {
      mistakes.warn(topic, `Topic ${topic.name} matches downlink.topics, and would be in the way of a copy`);
    } else if (present.get(topic.name)?.isCopy) {
      mistakes.add(topic, `Topic ${topic.name} is the downlink's copy, and follows the centre's; remove it here`);
    }
  }
  const existing = wanted.flatMap((topic) =>
    present.has(topic.name) ? { ...topic, present: present.get(topic.name)! } : []
  );
  const configs = await planConfigs(
    planning,
    existing.map(({ name, configs, present }) => ({
      resource: topicResource(name),
      wanted: configs,
      // What the broker has set on a topic of its own is not the file's to prune.
      present: new Map(
        [...present.configs].filter(([key]) =>
          configs.has(key) || !(present.holdsDeadLetters || facts.isKeptByBroker(name))
        ),
      ),
    })),
  );
  return {
    updates: [
      await creation(planning, wanted.filter(({ name }) => !present.has(name))),
      await growth(planning, existing),
      ...configs.updates,
    ],
    removals: [
      ...configs.removals,
      await deletion(planning, all.filter((it) => !names.has(it.name) && !it.isCopy && !it.holdsDeadLetters)),
    ],
  };
}

async function creation({ client, mistakes }: Planning, missing: readonly WantedTopic[]): Promise<Step> {
  const layouts = new Map<string, string>();
  const create = async (some: readonly WantedTopic[], validateOnly = false) => {
    const topics = some.map(({ name, partitions, replicationFactor, configs }) => ({
      name,
      numPartitions: partitions?.amount ?? BROKER_DEFAULT,
      replicationFactor: replicationFactor?.amount ?? BROKER_DEFAULT,
      assignments: [],
      configs: Array.from(configs, ([name, { text }]) => ({ name, value: text })),
    }));
    const results = (await (await client.any()).call(createTopicsApi, { topics, timeoutMs, validateOnly })).topics;
    for (const { name, numPartitions, replicationFactor } of results) {
      layouts.set(name, `${count(numPartitions, "partition")}, ${count(replicationFactor, "replica")}`);
    }
    return inOrderOf(some, results, ({ name }) => name);
  };
  for (const { configs } of missing) refuseThrottles(configs, mistakes);
  for (const { item } of (await refusedOf(missing, (some) => create(some, true))).slice(0, MAX_MISTAKES_SHOWN)) {
    const validate = async (topic: WantedTopic) => (await create([topic], true))[0];
    const bare = await validate({ ...item, configs: new Map() });
    const culprit = bare.errorCode === ErrorCode.InvalidReplicationFactor ? item.replicationFactor : undefined;
    mistakes.addIfRefused(culprit ?? item, bare);
    // Its configs are then tried on a topic of the default shape.
    const base = bare.errorCode ? { ...item, partitions: undefined, replicationFactor: undefined } : item;
    if (bare.errorCode && (await validate({ ...base, configs: new Map() })).errorCode) continue;
    const configs = Array.from(item.configs, ([name, value]) => ({ ...value, name }));
    const alone = (config: typeof configs[0]) => validate({ ...base, configs: new Map([[config.name, config]]) });
    if (!await blameConfigs(configs, alone, mistakes)) mistakes.addIfRefused(item, await validate(base));
  }
  return stepFor(missing, ({ name, configs }) => ({
    action: "add",
    kind: "topic",
    name,
    detail: [layouts.get(name), ...Array.from(configs, ([key, { text }]) => `${key}=${text}`)].join(", "),
  }), create);
}

async function growth({ client, mistakes }: Planning, existing: readonly Existing[]): Promise<Step> {
  for (const { name, partitions, replicationFactor, present } of existing) {
    if (partitions && partitions.amount < present.partitions) {
      mistakes.add(partitions, `Topic ${quote(name)} has ${present.partitions} partitions, and can only gain more`);
    }
    if (replicationFactor && replicationFactor.amount !== present.replicationFactor) {
      mistakes.add(
        replicationFactor,
        `Topic ${quote(name)} has ${count(present.replicationFactor, "replica")}; ` +
          "change that with rivulet cluster reassign, or leave replication-factor out",
      );
    }
  }
  const growing = existing.filter(({ partitions, present }) => partitions && partitions.amount > present.partitions);
  const grow = async (some: readonly Existing[], validateOnly = false) => {
    const topics = some.map(({ name, partitions }) => ({ name, count: partitions!.amount, assignments: null }));
    const { results } = await (await client.any()).call(createPartitionsApi, { topics, timeoutMs, validateOnly });
    return inOrderOf(some, results, ({ name }) => name);
  };
  for (const { item, outcome } of await refusedOf(growing, (some) => grow(some, true))) {
    mistakes.addIfRefused(item.partitions!, outcome);
  }
  return stepFor(growing, ({ name, partitions, present }) => ({
    action: "change",
    kind: "topic",
    name,
    detail: `${partitions!.amount} partitions, was ${present.partitions}`,
  }), grow);
}

async function deletion(planning: Planning, surplus: readonly TopicDescription[]): Promise<Step> {
  const { client, facts, prunes } = planning;
  if (prunes && surplus.length > 0) await requireDeletable(planning, surplus);
  return stepFor(surplus, ({ name, partitions }) => ({
    action: "remove",
    kind: "topic",
    name,
    detail: `${count(partitions, "partition")}, with all records${
      facts.isNamedIn("uplink.topics", name) ? ", forwarded or not" : ""
    }`,
  }), async (some) => {
    const request = { topicNames: some.map(({ name }) => name), timeoutMs };
    const { responses } = await (await client.any()).call(deleteTopicsApi, request, { maxVersion: 5 });
    return inOrderOf(some, responses, ({ name }) => name);
  });
}

/** DeleteTopics cannot be tried out. */
async function requireDeletable(
  { client, facts, mistakes }: Planning,
  surplus: readonly TopicDescription[],
): Promise<void> {
  const request = {
    topics: surplus.map(({ name }) => ({ name })),
    allowAutoTopicCreation: false,
    includeTopicAuthorizedOperations: true,
  };
  for (const { name, topicAuthorizedOperations } of (await (await client.any()).call(metadataApi, request)).topics) {
    const refuse = (cause: string) =>
      mistakes.add(WHOLE_FILE, `Cannot prune topic ${name}: ${cause}; add it to the file`);
    if (facts.setting("delete.topic.enable") === "false") refuse("delete.topic.enable is false");
    else if (!(topicAuthorizedOperations & 1 << OPERATIONS.Delete)) refuse("this user may not delete it");
  }
}
