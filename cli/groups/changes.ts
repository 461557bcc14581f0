import { StartupError } from "../../host/mod.ts";
import type { Client } from "../../protocol/client/client.ts";
import { EARLIEST, LATEST, positionsAt } from "../../protocol/client/offsets.ts";
import { byName, inOrder, nameOf, type TopicPartition } from "../../protocol/client/partitions.ts";
import { accepted } from "../../protocol/client/refusals.ts";
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";
import { deleteGroupsApi } from "../../protocol/messages/delete_groups.ts";
import { withClient } from "../connect.ts";
import { requireConsent } from "../consent.ts";
import { print, printRows, report } from "../print.ts";
import { partitionsNamed } from "../selection.ts";
import { wholes } from "../values.ts";
import { count, named } from "../wording.ts";
import { findGroup, type Group, type GroupOptions, namedGroups, requireGroup } from "./lookup.ts";
import { offsetsOf } from "./offsets.ts";

interface ResetOptions extends GroupOptions {
  readonly topic?: readonly string[];
  readonly allTopics?: boolean;
  readonly toEarliest?: boolean;
  readonly toLatest?: boolean;
  readonly toOffset?: number;
  readonly toDatetime?: number;
  /** Kafka's form of an age, in milliseconds. */
  readonly byDuration?: number;
  readonly shiftBy?: number;
  readonly share?: boolean;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export function resetOffsets(names: readonly string[], options: ResetOptions): Promise<void> {
  const { topic, allTopics, toEarliest, toLatest, toOffset, byDuration, shiftBy } = options;
  const toDatetime = byDuration === undefined ? options.toDatetime : Math.max(0, Date.now() - byDuration);
  const id = oneGroup(names, options);
  if (!topic && !allTopics) throw new StartupError("Say which offsets to reset with --topic or --all-topics");
  if ([toEarliest, toLatest, toOffset, toDatetime, shiftBy].filter((given) => given !== undefined).length !== 1) {
    throw new StartupError(
      "Say where to with one of --to-earliest, --to-latest, --to-offset, --to-datetime and --shift-by",
    );
  }
  return withClient(options, `reset the offsets of group ${quote(id)}`, async (client) => {
    // With a topic named, a group can be placed before it first reads.
    const group = await (allTopics ? requireGroup : findGroup)(client, id);
    if (group && !options.dryRun) requireEmpty(group);
    if (group && options.share && group.protocol !== "share") {
      throw new StartupError(`--share: Group ${quote(id)} is not a share group; choose another id`);
    }
    const offsets = offsetsOf(group?.protocol ?? (options.share ? "share" : "classic"));
    const committed = byName(await offsets.read(client, id));
    const partitions = inOrder((topic ? await partitionsIn(client, topic) : committed).values());
    const [starts, ends, targets] = await Promise.all(
      [EARLIEST, LATEST, toDatetime ?? (toEarliest ? EARLIEST : LATEST)].map((time) =>
        positionsAt(client, partitions, time)
      ),
    );
    const rows = targets.map(({ topic, partition, offset }, at) => {
      const previous = committed.get(nameOf({ topic, partition }))?.offset ?? null;
      if (shiftBy !== undefined && previous === null) {
        throw new StartupError(
          `--shift-by: The group has no offset in ${topic}-${partition}; set one with --to-offset`,
        );
      }
      const wanted = toOffset ?? (shiftBy === undefined ? offset : previous! + shiftBy);
      return { topic, partition, previous, offset: Math.max(starts[at].offset, Math.min(wanted, ends[at].offset)) };
    });
    printRows(rows, options, "The group has no offsets.");
    if (options.dryRun || rows.length === 0) return;
    const newGroupNote = group ? "" : ", which is new"; // Its name may be misspelt.
    requireConsent(`Reset ${count(rows.length, "offset")} of group ${quote(id)}${newGroupNote}?`, options);
    await offsets.move(client, id, rows);
    if (!options.json) print(`Reset ${count(rows.length, "offset")} of group ${id}${newGroupNote}.`);
  });
}

export function deleteOffsets(
  names: readonly string[],
  options: GroupOptions & { topic: readonly string[]; yes?: boolean },
): Promise<void> {
  const id = oneGroup(names, options);
  return withClient(options, `delete offsets of group ${quote(id)}`, async (client) => {
    const { protocol } = await requireGroup(client, id);
    if (protocol === "share" && options.topic.some((selector) => selector.includes(":"))) {
      throw new StartupError("--topic: A share group can only forget whole topics; leave out the partitions");
    }
    const offsets = offsetsOf(protocol);
    const chosen = await partitionsIn(client, options.topic);
    const rows = inOrder(await offsets.read(client, id)).filter((position) => chosen.has(nameOf(position)))
      .map(({ topic, partition, offset }) => ({ topic, partition, offset }));
    printRows(rows, options, "The group has no offsets there.");
    if (rows.length === 0) return;
    requireConsent(`Delete ${count(rows.length, "offset")} of group ${quote(id)}?`, options);
    await offsets.delete(client, id, rows);
    if (!options.json) print(`Deleted ${count(rows.length, "offset")} of group ${id}.`);
  });
}

export function remove(names: readonly string[], options: GroupOptions & { yes?: boolean }): Promise<void> {
  const ids = namedGroups(names, options);
  if (ids.length === 0) throw new StartupError("Name a group, as an argument or with --group");
  return withClient(options, `delete ${named("group", ids)}`, async (client) => {
    for (const id of ids) requireEmpty(await requireGroup(client, id));
    requireConsent(`Delete ${named("group", ids)}, with all offsets?`, options);
    for (const id of ids) {
      await client.retry(async () =>
        accepted((await (await client.coordinatorOf(id)).call(deleteGroupsApi, { groupsNames: [id] })).results[0])
      );
    }
    report(options, ids.map((group) => ({ group, deleted: true })), ids.map((id) => `Deleted group ${id}.`));
  });
}

function oneGroup(names: readonly string[], options: GroupOptions): string {
  const [id, ...others] = namedGroups(names, options);
  if (!id || others.length > 0) throw new StartupError("Name one group, as an argument or with --group");
  return id;
}

function requireEmpty({ group, members }: Group): void {
  if (members.length === 0) return;
  throw new KafkaError(ErrorCode.NonEmptyGroup, `Group ${quote(group)} has ${count(members.length, "member")}`);
}

/** Each is a topic, or `topic:0,1`. */
async function partitionsIn(client: Client, selectors: readonly string[]): Promise<Map<string, TopicPartition>> {
  const found = selectors.map((selector) => {
    const [name, indexes] = selector.split(/:(.*)/s);
    return partitionsNamed(client, [name], indexes === undefined ? undefined : wholes("--topic")(indexes));
  });
  return byName((await Promise.all(found)).flat());
}
