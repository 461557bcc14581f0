/**
 * A partition that only one of two histories has written to is kept as it is, so no rescue looks at its idempotency keys.
 * If the topic has grown, the other history may have a repeat of one of its requests in another partition. Both copies are
 * committed at their offsets, so neither can go. The returning node looks for such requests, and reports them.
 */
import { Serial, WakeableSleep } from "../../host/async.ts";
import { KafkaError } from "../../protocol/errors.ts";
import { nameOfKey } from "../../protocol/keyed_batch.ts";
import { writeChecked } from "../../storage/checked_file.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import type { Log } from "../../storage/log.ts";
import type { LogStore } from "../../storage/log_store.ts";
import { type KeyedBatch, recordCountOf } from "../../storage/request_keys.ts";
import type { Problems } from "../base/problems.ts";
import type { Partition } from "../partitions/partition.ts";
import type { KeyContext } from "./rescued_keys.ts";

/** Is there from before a merge until its audit has ended, so that no crash in between hides a duplicate. */
const MARKER_FILE = "keys-unaudited";
const RETRY_MS = 1000;
const KEYS_PER_SEARCH = 1000;
/** Further requests are counted for each partition that this node has them in. */
const MAX_REMEMBERED = 10_000;

interface AuditContext extends KeyContext {
  readonly logs: LogStore;
  readonly problems: Problems;
}

export class KeyAudit {
  #due?: Search;
  #wake = (): void => {};
  readonly #markerChanges = new Serial();

  constructor(private readonly directory: DataDirectory) {
    if (directory.host.disk.exists(`${directory.path}/${MARKER_FILE}`)) this.#due = new Search();
  }

  /** Call just before records that only this node has become part of the cluster's history. */
  async request(): Promise<void> {
    const { host: { disk }, path, reportFault } = this.directory;
    this.#due = undefined;
    await this.#markerChanges.run(async () => {
      if (!disk.exists(`${path}/${MARKER_FILE}`)) await writeChecked(disk, path, MARKER_FILE, true);
    }).catch(reportFault);
    this.#due = new Search();
    this.#wake();
  }

  async run(node: AuditContext, signal: AbortSignal): Promise<void> {
    const { host: { clock, disk }, path, reportFault } = this.directory;
    const pause = new WakeableSleep(clock, signal);
    this.#wake = pause.wake;
    const tryLater = (error: unknown) => void (error instanceof KafkaError || signal.aborted || reportFault(error));
    while ((this.#due || await pause.sleep(Infinity)) && await pause.sleep(RETRY_MS)) {
      await node.replicas.settled();
      const due = this.#due;
      if (!due) continue;
      for (const partition of due.remainingOf(node)) await due.search(node, partition).catch(tryLater);
      if (due !== this.#due || due.remainingOf(node).length > 0 || node.logs.offline.size > 0) continue;
      this.#due = undefined;
      await this.#markerChanges.run(() => disk.remove(`${path}/${MARKER_FILE}`)).catch(reportFault);
    }
  }
}

/** One search of this node's replicas. */
class Search {
  readonly #searched = new Set<Partition>();
  /** By topic and key, since this node may hold both copies. */
  readonly #reported = new Set<string>();

  remainingOf({ replicas }: AuditContext): Partition[] {
    return replicas.all().filter((partition) => partition.log.requestKeys.size > 0 && !this.#searched.has(partition));
  }

  /** Does nothing until the replica agrees with its leader, since a rescue may yet take its records. Throws a `KafkaError`. */
  async search(node: AuditContext, partition: Partition): Promise<void> {
    const { id, log, log: { truncationCount }, name } = partition;
    const state = node.metadata.image.partition(id);
    if (!state?.isr.includes(node.nodeId) || state.doubted?.[node.nodeId]) return;
    const found: string[] = [];
    let records = 0;
    for (const page of firstBatchesIn(log)) {
      await Promise.all(page.map(async (first) => {
        const request = `${id.topicId} ${nameOfKey(first.key)}`;
        const parts = await node.keyedWrites.partsOf(partition, first);
        const isRepeated = parts.some(({ index, fingerprint }) =>
          index !== id.index && !(first.isSpread && fingerprint === first.fingerprint)
        );
        if (!isRepeated || this.#reported.has(request)) return;
        records += recordCountOf(log.requestKeys.batchesOf(first.key));
        if (this.#reported.size + found.length < MAX_REMEMBERED) found.push(request);
      }));
    }
    if (log.truncationCount !== truncationCount) return;
    if (records > 0) {
      await node.problems.reportLoss({
        kind: "possible-duplicates",
        topic: id.topicName,
        partition: id.index,
        records,
        summary: `Since two histories were merged, ${name} has records whose Idempotency-Key another partition has too`,
      });
    }
    for (const request of found) this.#reported.add(request);
    this.#searched.add(partition);
  }
}

/** The first batch of each request that the log remembers, a few at a time. */
function* firstBatchesIn(log: Log): Generator<KeyedBatch[]> {
  const { endOffset } = log;
  let page: KeyedBatch[] = [];
  for (let offset = 0, batch; offset < endOffset && (batch = log.requestKeys.firstFrom(offset));) {
    offset = batch.nextOffset;
    if (!batch.isFirst || page.push(batch) < KEYS_PER_SEARCH) continue;
    yield page;
    page = [];
  }
  yield page;
}
