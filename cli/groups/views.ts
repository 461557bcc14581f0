import type { Client } from "../../protocol/client/client.ts";
import { EARLIEST, LATEST } from "../../protocol/client/offsets.ts";
import { byName, flattened, inOrder, nameOf, type TopicPartition } from "../../protocol/client/partitions.ts";
import { withClient } from "../connect.ts";
import { printNames, printRows, report, rowsAsTable } from "../print.ts";
import { offsetsAt } from "../selection.ts";
import { count } from "../wording.ts";
import { allGroupIds, findGroup, type Group, type GroupOptions, namedGroups, requireGroup } from "./lookup.ts";
import { offsetsOf } from "./offsets.ts";
import { addLags, laggardsFirst } from "../../broker/access/lag.ts";
import { OFFSET_BLOCK } from "../../broker/metadata/offset_limits.ts";

interface PartitionLag extends TopicPartition {
  readonly committed: number | null;
  readonly end: number | null;
  readonly lag: number | null;
  readonly clientId: string | null;
  readonly host: string | null;
}

interface Described extends Group {
  /** Null if that of some partition is not known, or no partition is known of. */
  readonly lag: number | null;
  readonly offsets: readonly PartitionLag[];
}

const NO_GROUPS = "There are no groups.";

export function list(options: GroupOptions & { names?: boolean }): Promise<void> {
  return withClient(options, "list the groups", async (client) => {
    if (options.names) return printNames(await allGroupIds(client));
    const rows = (await describeGroups(client, [])).map(({ group, state, protocol, members, lag }) => (
      { group, state, protocol, members: members.length, lag: options.json ? lag : lag ?? "unknown" }
    ));
    printRows(rows, options, NO_GROUPS);
  });
}

export function describe(names: readonly string[], options: GroupOptions & { members?: boolean }): Promise<void> {
  return withClient(options, "describe the groups", async (client) => {
    const groups = await describeGroups(client, namedGroups(names, options));
    const lines = groups.flatMap(({ group, state, members, lag, offsets }) => {
      const rows = options.members
        ? members.map((member) => ({ ...member, partitions: member.partitions.map(nameOf) }))
        : offsets;
      const summary = `Group ${group} is ${state}, with ${count(members.length, "member")} ` +
        `and a lag of ${lag ?? "unknown size"}.`;
      return ["", summary, ...rows.length > 0 ? rowsAsTable(rows) : []];
    });
    report(options, groups, lines.length > 0 ? lines.slice(1) : NO_GROUPS);
  });
}

/** All of them if none is named, the laggards first. Lags are counted as in broker/access/lag.ts. */
async function describeGroups(client: Client, ids: readonly string[]): Promise<Described[]> {
  const groups = ids.length > 0
    ? await Promise.all(ids.map((id) => requireGroup(client, id)))
    : (await Promise.all((await allGroupIds(client)).map((id) => findGroup(client, id)))).filter((group) => !!group);
  const commits = await Promise.all(groups.map(({ group, protocol }) => offsetsOf(protocol).read(client, group)));
  const used = [...commits.flat(), ...groups.flatMap(({ members }) => members.flatMap((it) => it.partitions))];
  const { topics } = await client.metadata([...new Set(used.map(({ topic }) => topic))]);
  const partitions = flattened(topics);
  const byTopic = Map.groupBy(partitions, ({ topic }) => topic);
  const [starts, ends] = await Promise.all([EARLIEST, LATEST].map((time) => offsetsAt(client, partitions, time)));

  const described = groups.map((group, at) => {
    const committedAt = byName(commits[at]);
    const held = group.members.flatMap((member) => member.partitions.map((owned) => ({ ...owned, member })));
    const owners = Map.groupBy(held, nameOf);
    const named = [...commits[at], ...held];
    const whole = [...new Set(named.map(({ topic }) => topic))].flatMap((topic) => byTopic.get(topic) ?? []);
    const offsets = inOrder(byName<TopicPartition>([...named, ...whole]).values()).map(({ topic, partition }) => {
      const name = nameOf({ topic, partition });
      const [committed, end] = [committedAt.get(name)?.offset ?? null, ends.get(name) ?? null];
      const {
        lag = end === null || !starts.has(name) ? null : lagBetween(Math.max(committed ?? 0, starts.get(name)!), end),
      } = committedAt.get(name) ?? {};
      // In a share group, a partition may have several readers.
      const each = (field: "clientId" | "host") =>
        owners.has(name) ? [...new Set(owners.get(name)!.map(({ member }) => member[field]))].join(",") : null;
      return { topic, partition, committed, end, lag, clientId: each("clientId"), host: each("host") };
    });
    return { ...group, lag: offsets.length > 0 ? offsets.map(({ lag }) => lag).reduce(addLags) : null, offsets };
  });
  return ids.length > 0 ? described : described.sort(laggardsFirst);
}

/** Null across the gap that a loss leaves, since Kafka's protocol does not tell where that starts. */
function lagBetween(offset: number, endOffset: number): number | null {
  return endOffset - offset < OFFSET_BLOCK / 2 ? Math.max(0, endOffset - offset) : null;
}
