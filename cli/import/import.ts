/** Topics and their configs come first, then records, and last the groups, which therefore are never ahead of them. */
import { forEachConcurrently } from "../../host/async.ts";
import { StartupError } from "../../host/mod.ts";
import { Client } from "../../protocol/client/client.ts";
import { byName, nameOf } from "../../protocol/client/partitions.ts";
import { quote } from "../../protocol/errors.ts";
import { withClient } from "../connect.ts";
import type { ConnectionOptions, OutputOptions, TopicOptions } from "../options.ts";
import { report, rowsAsTable } from "../print.ts";
import { showProgress } from "../progress.ts";
import { topicsNamed } from "../selection.ts";
import { count, size } from "../wording.ts";
import { chooseGroups, type CopiedGroup, copyGroup } from "./groups.ts";
import type { PartitionCopy } from "./partition_copy.ts";
import { readReceipts, writeReceipts } from "./receipts.ts";
import { copyRecords } from "./records.ts";
import { Run } from "./run.ts";
import { atSource, type SourceOptions, sourceOptionsOf } from "./source.ts";
import { prepareTopic } from "./topics.ts";

const EXIT_CODE_FOR_PROBLEMS = 2;
/** So that the round trips to a distant source overlap. */
const AT_ONCE = 4;

interface Options extends ConnectionOptions, OutputOptions, TopicOptions, SourceOptions {
  readonly group?: readonly string[];
  readonly groups: boolean;
}

export async function importFrom(options: Options): Promise<void> {
  const sourceOptions = await sourceOptionsOf(options);
  await withClient(options, "import", async (site) => {
    using source = new Client(site.host, sourceOptions);
    const { clusterId } = await atSource(source.metadata([]));
    if (clusterId === (await site.metadata([])).clusterId) {
      throw new StartupError("--from: That is the cluster to copy into; name the site with --bootstrap-server");
    }
    const run = new Run(source, site, clusterId ?? "");
    const { copies, groups } = await copyAll(run, options);
    reportOutcome(run, copies, groups, options);
    if (run.problems.length > 0) Deno.exitCode = EXIT_CODE_FOR_PROBLEMS;
  });
}

async function copyAll(run: Run, options: Options): Promise<{ copies: PartitionCopy[]; groups: CopiedGroup[] }> {
  const { source, site } = run;
  const topics = (await atSource(topicsNamed(source, options.topic)))
    .filter(({ name }) => options.topic?.length || !name!.startsWith("__"));
  const groupIds = options.groups ? await chooseGroups(source, options.group) : [];
  const [copies, groups]: [PartitionCopy[], CopiedGroup[]] = [[], []];
  if (topics.length === 0) return { copies, groups };
  await run.door.knock(topics[0].name!);

  let describe = () => `Preparing ${count(topics.length, "topic")}: ${count(copies.length, "partition")} ready`;
  using _progress = showProgress(() => describe());
  const receipts = await readReceipts(site);
  await forEachConcurrently(topics, AT_ONCE, async (topic) => {
    copies.push(...await run.attempt(`import topic ${topic.name}`, () => prepareTopic(run, topic, receipts)) ?? []);
  });

  const total = Math.max(1, sumOf(copies, "remaining"));
  describe = () =>
    `Copying: ${Math.floor(100 * (1 - sumOf(copies, "remaining") / total))}%, ` +
    `${count(sumOf(copies, "records"), "record")} (${size(sumOf(copies, "bytes"))})`;
  await copyRecords(run, copies);
  for (const own of Map.groupBy(copies, ({ topic }) => topic).values()) {
    await run.attempt(
      `note the import of ${own[0].topic}`,
      () => writeReceipts(site, own.map((copy) => copy.receipt(run))),
    );
  }
  for (const copy of copies.filter((copy) => copy.isDone && copy.offset < copy.original.writtenEnd)) {
    run.addProblem(
      `${
        nameOf(copy)
      } is copied up to offset ${copy.offset}, where a transaction is open; run this again once it has ended`,
    );
  }

  describe = () => `Copying the offsets of ${count(groupIds.length, "group")}`;
  const ends = byName(copies);
  await forEachConcurrently(groupIds, AT_ONCE, async (id) => {
    const copied = await run.attempt(`import the offsets of group ${quote(id)}`, () => copyGroup(run, id, ends));
    if (copied) groups.push(copied);
  });
  return { copies, groups };
}

function reportOutcome(
  { problems, remarks }: Run,
  copies: PartitionCopy[],
  groups: CopiedGroup[],
  options: Options,
): void {
  const topics = Array.from(Map.groupBy(copies, ({ topic }) => topic), ([topic, own]) => ({
    topic,
    partitions: own.length,
    records: sumOf(own, "records"),
    bytes: sumOf(own, "bytes"),
  })).sort((a, b) => a.topic < b.topic ? -1 : 1);
  groups.sort((a, b) => a.group < b.group ? -1 : 1);
  report(options, { topics, groups, problems, remarks }, [
    ...topics.length > 0 ? rowsAsTable(topics.map(({ bytes, ...row }) => ({ ...row, size: size(bytes) }))) : [],
    `Imported ${count(sumOf(topics, "records"), "record")} of ${count(topics.length, "topic")}, and ` +
    `${count(sumOf(groups, "offsets"), "offset")} of ${count(groups.length, "group")}` +
    `${problems.length > 0 ? `, with ${count(problems.length, "problem")}` : ""}.`,
  ]);
}

function sumOf<Key extends string>(items: readonly Record<Key, number>[], key: Key): number {
  return items.reduce((sum, item) => sum + item[key], 0);
}
