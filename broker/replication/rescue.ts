/**
 * Where two histories of a partition have both committed records past the offset at which they diverge, only one can keep
 * its offsets. The replica of the other sends its records to the leader, which appends those that it lacks. The leader
 * tells by their origin, so it does no harm if a replica starts over, or if several send the same.
 *
 * Either log may be far larger than memory. So the records go in windows: the sender names a bounded number of batches
 * or keys, and each side reads its log again for just those.
 */
import { Serial } from "../../host/async.ts";
import { batchesIn, hasValidCrc, readBatchHeader } from "../../protocol/batch.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { filterBatch } from "../../protocol/filter_batch.ts";
import { readMark, stampKeptRows } from "../../protocol/keyed_batch.ts";
import { walkRecords } from "../../protocol/records.ts";
import { concat } from "../../protocol/writer.ts";
import type { OffsetRange } from "../../storage/batch_walk.ts";
import { NO_EPOCH } from "../../storage/leader_epochs.ts";
import type { Log } from "../../storage/log.ts";
import type { Problems } from "../base/problems.ts";
import * as is from "../base/shape.ts";
import { TopicIdPartition } from "../metadata/commands.ts";
import type { Partition } from "../partitions/partition.ts";
import { type Link, method } from "../peers/link.ts";
import { heldNamesOf, sentNameOf, stampOrigin } from "./batch_origin.ts";
import { STORE_TIMEOUT_MS } from "./request_sequel.ts";
import {
  firstMarkers,
  keysIn,
  mustReadOn,
  nameOf,
  OutcomeReader,
  requestOf,
  selectForRescue,
  type Selection,
  stillOpen,
} from "./rescue_selection.ts";
import { type KeyContext, KeyJudge, type Remainder, RescueScope, serveKeyJudges } from "./rescued_keys.ts";
import { describeKeys, SentKeys, WantedPrefixes, withPrefixes } from "./sent_keys.ts";

const MESSAGE_BYTES = 512 * 1024;
const WINDOW_BYTES = 4 * 1024 * 1024;
/** What a name costs in a map, besides its characters. */
const ENTRY_BYTES = 32;

const Target = is.object({ ...TopicIdPartition.fields, ...RescueScope.fields });
type Target = is.Infer<typeof Target>;

/** `names` are those of the batches or keys that will be sent next. All windows must meet the same leader epoch. */
const Window = is.object({ ...Target.fields, leaderEpoch: is.integer, names: is.array(is.string) });
type Window = is.Infer<typeof Window>;

/** A batch's name, and how many with that name the sender has to rescue, up to and including it. */
const Occurrence = is.object({ name: is.string, count: is.natural });
type Occurrence = is.Infer<typeof Occurrence>;

const Rescued = is.object({
  /** For each batch, unless the topic is compacted. */
  occurrences: is.array(Occurrence),
  keys: SentKeys,
  bytes: is.bytes,
});
type Rescued = is.Infer<typeof Rescued>;

const askCommitted = method(
  "askCommitted",
  is.object({ ...Target.fields, producerIds: is.array(is.integer) }),
  is.array(is.integer),
);
const openWindow = method("openRescueWindow", Window, is.integer);
const storeRescued = method("storeRescued", Rescued, WantedPrefixes);
const endRescue = method("endRescue", is.object({ undecidedRecords: is.natural }), is.nothing);

/** A link carries one rescue at a time, so that the memory needed does not grow with the number of partitions. */
const rescues = new WeakMap<Link, Serial>();

/** Sends what `log` has committed from `target.offset` on to the leader of `target`. Throws a `KafkaError`. */
export function sendRescued(leader: Link, log: Log, target: Target, windowBytes = WINDOW_BYTES): Promise<void> {
  return rescues.getOrInsert(leader, new Serial()).run(async () => {
    const askLeader = (producerIds: number[]) => leader.call(askCommitted, { ...target, producerIds });
    const selection = await selectForRescue(log, target.offset, askLeader);
    let undecidedRecords = 0;
    let leaderEpoch = NO_EPOCH;
    let offset = selection.startOffset;
    do {
      const window = await nextWindow(selection, offset, target, windowBytes);
      leaderEpoch = await leader.call(openWindow, { ...target, leaderEpoch, names: [...window.names] });
      await sendInMessages(leader, log, (target.isCompacted ? lastOfEachKey : withOccurrences)(selection, window));
      undecidedRecords += window.undecidedRecords;
      offset = window.endOffset;
    } while (offset < selection.endOffset);
    await leader.call(endRescue, { undecidedRecords });
  });
}

interface WindowOfLog extends OffsetRange {
  readonly names: ReadonlySet<string>;
  readonly undecidedRecords: number;
}

type Counted = readonly [batch: Uint8Array, occurrence?: Occurrence];

async function nextWindow(
  selection: Selection,
  offset: number,
  target: Target,
  maxBytes: number,
): Promise<WindowOfLog> {
  const names = new Set<string>();
  let undecidedRecords = 0;
  let bytes = 0;
  for await (const { batch, header, status, spansFork } of selection.from(offset)) {
    if (status === "undecided") undecidedRecords += header.recordCount;
    if (status !== "missing") continue;
    for (const name of target.isCompacted ? keysIn(batch) : [sentNameOf(batch, spansFork)]) {
      if (!names.has(name)) bytes += name.length + ENTRY_BYTES;
      names.add(name);
    }
    if (bytes >= maxBytes) return { offset, endOffset: header.nextOffset, names, undecidedRecords };
  }
  return { offset, endOffset: selection.endOffset, names, undecidedRecords };
}

async function* withOccurrences(selection: Selection, window: WindowOfLog): AsyncGenerator<Counted> {
  const seen = new Tally(window.names);
  for await (const { batch, header: { baseOffset }, status, spansFork } of selection.from(selection.startOffset)) {
    if (baseOffset >= window.endOffset) return;
    if (status !== "missing") continue;
    const name = sentNameOf(batch, spansFork);
    const occurrence = { name, count: seen.add(name) };
    if (baseOffset >= window.offset) yield [batch, occurrence];
  }
}

async function* lastOfEachKey(selection: Selection, window: WindowOfLog): AsyncGenerator<Counted> {
  const lastOffsets = new Map<string, number>();
  for await (const { batch, status } of selection.from(window.offset)) {
    if (status !== "missing" && status !== "shared") continue;
    for (const { offset, cursor } of walkRecords(batch)) {
      const name = nameOf(cursor.key());
      if (window.names.has(name)) lastOffsets.set(name, offset);
    }
  }
  for await (const { batch, header, status } of selection.from(window.offset)) {
    if (header.baseOffset >= window.endOffset) return;
    if (status !== "missing") continue;
    yield [filterBatch(batch, ({ key, offset }) => lastOffsets.get(nameOf(key)) === offset)];
  }
}

async function sendInMessages(leader: Link, log: Log, counted: AsyncIterable<Counted>): Promise<void> {
  let batches: Uint8Array[] = [];
  let occurrences: Occurrence[] = [];
  let bytes = 0;
  const flush = async () => {
    for (let keys = describeKeys(log.requestKeys, batches);;) {
      const wanted = await leader.call(storeRescued, { occurrences, keys, bytes: concat(batches) });
      if (wanted.length === 0) break;
      keys = await withPrefixes(log, keys, wanted);
    }
    [batches, occurrences, bytes] = [[], [], 0];
  };
  for await (const [batch, occurrence] of counted) {
    batches.push(batch.slice());
    if (occurrence) occurrences.push(occurrence);
    if ((bytes += batch.length) >= MESSAGE_BYTES) await flush();
  }
  if (bytes > 0) await flush();
}

interface RescueContext extends KeyContext {
  readonly problems: Problems;
}

/** The leader's side of a rescue. */
export function acceptRescued(context: RescueContext): void {
  const { peers, replicas, problems } = context;
  serveKeyJudges(context);
  const receivers = new WeakMap<Link, Receiver>();
  const messages = new Serial();
  const receiverOf = (link: Link) => {
    const receiver = receivers.get(link);
    if (!receiver) throw new KafkaError(ErrorCode.InvalidRequest, "No rescue is under way");
    return receiver;
  };
  peers.handle(
    askCommitted,
    ({ topicId, index, offset, producerIds }) =>
      committedAmong(replicas.leader({ id: topicId }, index), offset, producerIds),
  );
  peers.handle(openWindow, (window, link) => {
    const partition = replicas.leader({ id: window.topicId }, window.index, window.leaderEpoch);
    const { leaderEpoch } = partition;
    receivers.set(link, new Receiver(context, partition, { ...window, leaderEpoch }));
    return leaderEpoch;
  });
  peers.handle(storeRescued, ({ bytes, ...rest }, link) => {
    const [receiver, message] = [receiverOf(link), { ...rest, bytes: bytes.slice() }];
    return messages.run(() => receiver.receive(message));
  });
  peers.handle(endRescue, async ({ undecidedRecords }, link) => {
    const receiver = receiverOf(link);
    receivers.delete(link);
    await receiver.commit();
    if (undecidedRecords === 0) return;
    const { name, id: { topicName, index } } = receiver.partition;
    await problems.reportLoss({
      kind: "diverged-history",
      topic: topicName,
      partition: index,
      records: undecidedRecords,
      summary: `${name} has two histories, as after a node is restored from an earlier copy; the records of one are ` +
        `added to its end, but for ${undecidedRecords} in transactions that are not known to have been committed`,
    });
  });
}

/** Which of the transactions that these producers had open at `offset` were committed. Throws until all have ended. */
async function committedAmong(partition: Partition, offset: number, producerIds: readonly number[]): Promise<number[]> {
  // Retention has removed their records, and perhaps their markers.
  if (offset < partition.log.startOffset) return [];
  if (partition.stableOffset < offset) throw stillOpen(partition);
  const markers = await firstMarkers(partition.log, offset, new Set(producerIds));
  return producerIds.filter((producerId) => markers.get(producerId)?.isCommit);
}

/** Knows which of a window's batches or keys the leader's own log has from where the two diverge. */
class Receiver {
  readonly #held: Tally;
  /** In a compacted topic, for the keys that are held: the request that wrote the newest value. */
  readonly #lastRequests = new Map<string, string | undefined>();
  readonly #judge: KeyJudge;
  #readOffset: number;

  constructor(private readonly context: RescueContext, readonly partition: Partition, private readonly scope: Window) {
    this.#judge = new KeyJudge(context, partition, scope);
    this.#held = new Tally(scope.names);
    this.#readOffset = scope.offset;
  }

  async receive({ bytes, occurrences, keys }: Rescued): Promise<WantedPrefixes> {
    const { partition, scope: { isCompacted, leaderEpoch } } = this;
    using _flags = this.#judge.flag(keys);
    const batches = [...batchesIn(bytes)];
    if (!batches.every((batch) => hasValidCrc(batch))) {
      throw new KafkaError(ErrorCode.CorruptMessage, "A rescued batch is damaged");
    }
    const { wanted, checkUnchanged, isHeldByContent, remainderOf } = await this.#judge.judge(keys, batches);
    if (wanted.length > 0) return wanted;
    // Clients write on while the log is read, and what they add counts too.
    let reads = 0;
    const isBehind = () => {
      partition.checkLeader(leaderEpoch);
      checkUnchanged();
      return mustReadOn(partition, this.#readOffset, reads++);
    };
    while (isBehind()) await this.#catchUp();
    const missingOf = (rest: Remainder, i: number) =>
      isCompacted ? this.#withoutDisplaced(rest, batches[i]) : rest.batch;
    const isHeld = (i: number) => !isCompacted && this.#held.count(occurrences[i].name) >= occurrences[i].count;
    const additions = [];
    const sequels = [];
    let doubtedRecords = 0;
    for (const i of batches.keys()) {
      // It leaves no copy, yet counts among the occurrences of its name, or a second try would add a later one again.
      if (!isCompacted && isHeldByContent(i)) this.#held.add(occurrences[i].name);
      const rest = isHeld(i) ? undefined : remainderOf(i);
      if (rest?.sequel) sequels.push([rest.batch, rest.sequel] as const);
      if (!rest || rest.sequel) continue;
      additions.push({ rest, i });
      if (!rest.mayDouble) continue;
      const { recordCount, baseOffset, nextOffset } = readBatchHeader(missingOf(rest, i));
      // Without the key, a repeat may also bring back the records that have been removed.
      doubtedRecords += rest.keepsKey ? recordCount : nextOffset - baseOffset;
    }
    // The report comes first, since a second try passes over what is stored. One that fails after it counts again.
    if (doubtedRecords > 0) await this.#reportDoubted(doubtedRecords);
    while (isBehind()) await this.#catchUp();
    let stored;
    for (const { rest, rest: { keepsKey }, i } of additions.filter(({ i }) => !isHeld(i))) {
      const missing = missingOf(rest, i);
      // With its key it is stored even if it is empty, or a repeat would bring back what was displaced or removed.
      if (!keepsKey && readBatchHeader(missing).recordCount === 0) continue;
      if (keepsKey) stampKeptRows(missing, partition.log.requestKeys.size);
      else stampOrigin(missing, batches[i]); // Its sequence and its transaction belong to the other history.
      // It has been acknowledged, whatever the limit on size is now.
      stored = partition.append(missing, 1, Infinity);
    }
    this.#check(await stored?.acknowledged(STORE_TIMEOUT_MS));
    for (const [batch, sequel] of sequels) await this.#judge.storeSequel(batch, sequel);
    return [];
  }

  /** A value gives way to the leader's history, unless that has it from a start of what may be the same request. */
  #withoutDisplaced({ batch, mayDouble }: Remainder, sent: Uint8Array): Uint8Array {
    const isUnfinished = mayDouble && !this.partition.log.requestKeys.newest(readMark(sent).key)?.isLast;
    const request = isUnfinished ? requestOf(sent) : undefined;
    return filterBatch(batch, ({ key }) => {
      const name = nameOf(key);
      return this.#held.count(name) === 0 || (request !== undefined && this.#lastRequests.get(name) === request);
    });
  }

  #reportDoubted(records: number): Promise<void> {
    const { name, id: { topicName, index } } = this.partition;
    return this.context.problems.reportLoss({
      kind: "possible-duplicates",
      topic: topicName,
      partition: index,
      records,
      summary: `When two histories of ${name} were merged, records with an Idempotency-Key were added that ` +
        `could not be matched with what the other history has under that key`,
    });
  }

  /** The sender truncates its own log next, so by then no change of leader may take the records back. */
  async commit(): Promise<void> {
    this.#check(await this.partition.whenCommitted(this.partition.log.endOffset, STORE_TIMEOUT_MS));
  }

  #check(code: ErrorCode | undefined): void {
    if (code) throw new KafkaError(code, `The rescued records of ${this.partition.name} could not be stored`);
    this.partition.checkLeader(this.scope.leaderEpoch);
  }

  async #catchUp(): Promise<void> {
    const reader = new OutcomeReader(this.partition.log);
    for await (const { batch, outcome } of reader.from(this.#readOffset)) {
      if (outcome === "aborted") continue;
      for (const name of this.scope.isCompacted ? keysIn(batch) : heldNamesOf(batch)) {
        // Whether this is the first of its name is known only once its transaction has ended.
        if (this.#held.add(name) === 1 && outcome === "open") throw stillOpen(this.partition);
        if (this.scope.isCompacted && this.#held.count(name) > 0) this.#lastRequests.set(name, requestOf(batch));
      }
    }
    this.#readOffset = reader.endOffset;
  }
}

/** Counts the names that it was made with, and no others. */
class Tally {
  readonly #counts = new Map<string, number>();

  constructor(names: Iterable<string>) {
    for (const name of names) this.#counts.set(name, 0);
  }

  count(name: string): number {
    return this.#counts.get(name) ?? 0;
  }

  /** Returns the new count. */
  add(name: string): number {
    if (this.#counts.has(name)) this.#counts.set(name, this.count(name) + 1);
    return this.count(name);
  }
}
