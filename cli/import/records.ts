/** Copies each partition up to where the source's ended when the run began, so that a busy source cannot keep it going. */
import { OUTAGE_TIMEOUT_MS, RETRY_TIMEOUT_MS } from "../../protocol/client/client.ts";
import { Follower, type SourceStretch } from "../../protocol/client/follower.ts";
import { acceptedByLeader, Leaders } from "../../protocol/client/leaders.ts";
import { Isolation, LATEST, positionsAt } from "../../protocol/client/offsets.ts";
import { byName, nameOf, type TopicPartition } from "../../protocol/client/partitions.ts";
import { ErrorCode, isRefusal, isUnknownTopicCode, KafkaError } from "../../protocol/errors.ts";
import { deleteRecordsApi } from "../../protocol/messages/delete_records.ts";
import { ADMIN_TIMEOUT_MS } from "../connect.ts";
import type { PartitionCopy } from "./partition_copy.ts";
import type { Run } from "./run.ts";
import { atSource, sourceError } from "./source.ts";

const FOLLOWING = { maxBytes: 4 * 1024 * 1024, maxWaitMs: 500 };

export async function copyRecords(run: Run, copies: readonly PartitionCopy[]): Promise<void> {
  for (let pending = copies.filter(({ isDone }) => !isDone); pending.length > 0;) {
    const failures = await copyUntilFailure(run, pending);
    pending = [];
    for (const [copy, error] of failures) {
      await run.attempt(`import all of ${nameOf(copy)}`, async () => {
        if (!(error instanceof Misplaced)) throw error;
        const [end] = await atSource(positionsAt(run.source, [copy], LATEST, Isolation.Committed));
        await copy.findPlace(run, end.offset);
        if (!copy.isDone) pending.push(copy);
      });
    }
  }
  for (const copy of copies) await run.attempt(`move the start of ${nameOf(copy)}`, () => copyStart(run, copy));
}

/** The log here has grown unseen: by a request whose answer was lost, or by somebody else's write. */
class Misplaced extends Error {}

async function copyUntilFailure(run: Run, copies: readonly PartitionCopy[]): Promise<Map<PartitionCopy, unknown>> {
  using source = run.source.fork();
  const { clock } = source.host;
  const open = byName(copies);
  const failures = new Map<PartitionCopy, unknown>();
  const failingSinceMs = new Map<PartitionCopy, number>();
  /** By partition, its latest write. None rejects. */
  const storing = new Map<PartitionCopy, Promise<void>>();

  const close = (copy: PartitionCopy) => {
    follower.drop(copy);
    open.delete(nameOf(copy));
    if (open.size === 0) source[Symbol.dispose]();
  };
  const fail = (copy: PartitionCopy, error: unknown) => {
    if (!failures.has(copy)) failures.set(copy, error);
    close(copy);
  };
  const onFailure = (partition: TopicPartition, error: KafkaError, isDropped: boolean) => {
    const copy = open.get(nameOf(partition))!;
    const failingMs = clock.monotonicMs() - failingSinceMs.getOrInsert(copy, clock.monotonicMs());
    const patienceMs = isUnknownTopicCode(error.code) ? RETRY_TIMEOUT_MS : OUTAGE_TIMEOUT_MS;
    if (isDropped || failingMs > patienceMs) fail(copy, sourceError(error));
  };
  const store = async (stretch: SourceStretch) => {
    const copy = open.get(nameOf(stretch))!;
    if (stretch.nextOffset === stretch.offset) {
      // A new leader may need a moment to show all that the last one did.
      const problem = `${nameOf(copy)} ends at ${stretch.offset} now, and no longer at ${copy.original.end}`;
      if (stretch.stableOffset <= stretch.offset) {
        onFailure(copy, new KafkaError(ErrorCode.OffsetOutOfRange, problem), false);
      }
      return;
    }
    failingSinceMs.delete(copy);
    const stored = copy.store(run, stretch).catch((error) =>
      fail(copy, isRefusal(error, ErrorCode.OffsetOutOfRange) ? new Misplaced() : error)
    );
    storing.set(copy, stored);
    if (stretch.nextOffset >= copy.original.end) close(copy);
    await stored;
  };

  const follower = new Follower(source, { store, onFailure }, FOLLOWING);
  for (const copy of copies) follower.follow(copy.sourcePosition);
  await follower.run();
  await Promise.all(storing.values());
  return failures;
}

/** A new copy begins with a gap up to the source's first record, which a reader would count as lag. */
async function copyStart({ site }: Run, copy: PartitionCopy): Promise<void> {
  const offset = Math.min(copy.original.start, copy.offset);
  if (offset === 0 || !copy.isFirstCopy || !copy.hasPolicy("delete")) return;
  const topics = [{ name: copy.topic, partitions: [{ partitionIndex: copy.partition, offset }] }];
  await site.retry(() =>
    new Leaders(site).at(copy, async (leader) => {
      const response = await leader.call(deleteRecordsApi, { topics, timeoutMs: ADMIN_TIMEOUT_MS });
      acceptedByLeader(response.topics[0].partitions[0], copy);
    })
  );
}
