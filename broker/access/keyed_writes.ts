/**
 * The leader's side of a write with an idempotency key. A keyed batch is appended only if it is the next of its request,
 * as its sender believes. Otherwise the sender is told what is stored under the key, and judges whether that is its own.
 * So a batch can be sent any number of times, by any node.
 */
import { sleep } from "../../host/async.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { keptRowsOf, type KeyHash, type KeyMark, readMark, stampKeptRows } from "../../protocol/keyed_batch.ts";
import { COUNTED_ROW_BYTES, type KeyedBatch } from "../../storage/request_keys.ts";
import * as is from "../base/shape.ts";
import type { Partition } from "../partitions/partition.ts";
import { method } from "../peers/link.ts";
import { type KeyDependencies, KeySearch, Progress, type Use } from "./key_search.ts";
import { awaitCommit, type Router, Write } from "./router.ts";

/** How often, and at what intervals, a request looks whether another with its key has given way. */
const MAX_ROUNDS = 20;
const ROUND_PAUSE_MS = 10;

const KeyedWrite = is.object({
  ...Write.fields,
  /** Where the request's previous batch in this partition ends, unless this is the first. */
  after: is.optional(is.natural),
});
export type KeyedWrite = is.Infer<typeof KeyedWrite>;

/** Either way it is committed. A spread write is also told each batch that its partition has of what was `found`. */
const KeyedResult = is.ifHas(
  "found",
  is.object({ found: Progress, batches: is.array(is.object({ baseOffset: is.natural, nextOffset: is.natural })) }),
  is.object({ baseOffset: is.natural }),
);
export type KeyedResult = is.Infer<typeof KeyedResult>;

const writeMethod = method("writeKeyed", KeyedWrite, KeyedResult);

type RequestMark = Pick<KeyMark, "key" | "fingerprint" | "isSpread">;
type PartitionName = Pick<KeyedWrite, "topicId" | "index">;

export class KeyedWrites {
  readonly #search: KeySearch;

  constructor(private readonly node: KeyDependencies, private readonly router: Router) {
    this.#search = new KeySearch(node);
    node.peers.handle(writeMethod, (write) => this.#writeHere(write));
  }

  /** Fails as `Router.write` does. Needs version 2 of the cluster. */
  write(write: KeyedWrite): Promise<KeyedResult> {
    return this.router.writeBy(writeMethod, write);
  }

  /** Whether any partition of the topic has committed a batch with that key. */
  async isUsed(topicId: string, key: KeyHash): Promise<boolean> {
    const uses = await this.router.retry(() => this.#search.usesOf(topicId, key));
    return uses.some(({ progress }) => progress);
  }

  /** For a rescue, which appends keyed batches by itself. It raises this flag, and then asks `rivalOf`. */
  flag(partition: Partition, mark: RequestMark): Disposable {
    return this.#search.flag(partition, mark);
  }

  /** What another partition has under the key, other than a further part of the same spread request. */
  async rivalOf({ id }: Partition, mark: RequestMark): Promise<Progress | undefined> {
    if (this.#search.partitionCountOf(id.topicId) === 1) return undefined;
    return await this.router.retry(() => this.#findElsewhere(mark, id));
  }

  /** For a rescue too: what each partition has committed under the key, once no rival is still being stored. */
  partsOf({ id }: Partition, { key, fingerprint }: RequestMark): Promise<Progress[]> {
    return this.router.retry(async () => {
      const uses = await this.#search.usesOf(id.topicId, key);
      if (uses.some((use) => !use.progress && use.fingerprint !== fingerprint)) throw overtaken();
      return uses.flatMap(({ progress }) => progress ?? []);
    });
  }

  async #writeHere(write: KeyedWrite): Promise<KeyedResult> {
    const { topicId, index } = write;
    const partition = this.node.replicas.leader({ id: topicId }, index);
    const { leaderEpoch } = partition;
    const mark = readMark(write.bytes);
    const bytes = write.bytes.slice(); // A peer's are reused after the first wait.
    using _flag = this.#search.flag(partition, mark);
    const isInTurn = () => batchesInTheWay(partition, mark, write).length === 0;
    if (mark.isFirst && this.#search.partitionCountOf(topicId) > 1 && isInTurn()) {
      const found = await this.#findElsewhere(mark, write);
      if (found) return { found, batches: [] };
      partition.checkLeader(leaderEpoch);
    }
    const batches = batchesInTheWay(partition, mark, write);
    if (batches.length > 0) {
      const found = this.#search.progressOf(partition, batches);
      await awaitCommit(partition, found.nextOffset);
      return { found, batches: mark.isSpread ? batches : [] };
    }
    const share = partition.log.storage.memory.requestKeys;
    // Like a full disk, this outlasts any wait, so the caller is told at once.
    if (!share.fits(COUNTED_ROW_BYTES)) throw new KafkaError(ErrorCode.KafkaStorageError, share.refuse());
    stampKeptRows(bytes, partition.log.requestKeys.size);
    const keptRows = keptRowsOf(bytes);
    return await this.router.writeHere({ topicId, index, bytes }, () => {
      // Others may have come first while the batch was being recompressed.
      partition.checkLeader(leaderEpoch);
      if (!isInTurn() || partition.log.requestKeys.size >= keptRows) throw overtaken();
      return undefined;
    });
  }

  async #findElsewhere(mark: RequestMark, { topicId, index }: PartitionName): Promise<Progress | undefined> {
    const isRival = (use: Use) => use.index !== index && !(mark.isSpread && use.fingerprint === mark.fingerprint);
    for (let round = 1;; round++) {
      const rivals = (await this.#search.usesOf(topicId, mark.key)).filter(isRival);
      const found = rivals.find(({ progress }) => progress)?.progress;
      if (found || rivals.length === 0) return found;
      // If all gave way, they could meet again at every retry. So the one with the lowest partition keeps its flag up.
      if (round === MAX_ROUNDS || rivals.some((use) => use.index < index)) throw overtaken();
      await sleep(this.node.host.clock, ROUND_PAUSE_MS, this.router.closed);
    }
  }
}

/** What the partition has under the key, unless the write is what comes next. */
function batchesInTheWay({ log: { requestKeys } }: Partition, { key }: KeyMark, { after }: KeyedWrite): KeyedBatch[] {
  return requestKeys.newest(key)?.nextOffset === after ? [] : requestKeys.batchesOf(key);
}

function overtaken(): KafkaError {
  return new KafkaError(ErrorCode.LeaderNotAvailable, "Another request with this idempotency key is being stored");
}
