/**
 * Keeps one idempotency key from being used in two partitions of a topic for different requests, with nothing stored for
 * that purpose. A leader first raises a flag for the key, then asks the leaders of all other partitions, and appends only
 * if none has a flag or a batch, and only in the epoch of its flag. Of two that do so at once, at least one sees the other.
 */
import { Cleanup } from "../../host/async.ts";
import type { Host } from "../../host/mod.ts";
import { ErrorCode, errorFields, KafkaError } from "../../protocol/errors.ts";
import { type KeyHash, type KeyMark, nameOfKey } from "../../protocol/keyed_batch.ts";
import { type KeyedBatch, recordCountOf } from "../../storage/request_keys.ts";
import * as is from "../base/shape.ts";
import { callNode, type Cluster } from "../cluster/call_node.ts";
import { NO_LEADER } from "../metadata/records.ts";
import { unknownTopicId } from "../metadata/topic_names.ts";
import { confirmLogEnd } from "../partitions/leader_check.ts";
import type { Partition } from "../partitions/partition.ts";
import type { Replicas } from "../partitions/replicas.ts";
import { method } from "../peers/link.ts";

/** What one partition holds of a request. */
export const Progress = is.object({
  index: is.natural,
  count: is.natural,
  offset: is.natural,
  nextOffset: is.natural,
  /** Of its last batch. */
  fingerprint: is.natural,
  isComplete: is.boolean,
  isSpread: is.boolean,
  /** The topic's, as far as the partition's leader knows. */
  partitionCount: is.natural,
});
export type Progress = is.Infer<typeof Progress>;

/** A use of the key that is `at` that place in the search. It has no progress while it is a flag, or is not committed. */
const Use = is.object({ at: is.natural, index: is.natural, fingerprint: is.natural, progress: is.optional(Progress) });
export type Use = is.Infer<typeof Use>;

const Search = is.object({
  topicId: is.string,
  partitionCount: is.natural,
  indexes: is.array(is.natural),
  keys: is.array(is.tuple(is.integer, is.integer)),
});
const searchMethod = method("findRequestKeys", Search, is.array(Use));

export interface KeyDependencies extends Cluster {
  readonly host: Host;
  readonly replicas: Replicas;
}

interface Question extends PromiseWithResolvers<readonly Use[]> {
  readonly key: KeyHash;
}

export class KeySearch {
  readonly #flags = new Map<string, Set<{ readonly partition: Partition; readonly fingerprint: number }>>();
  /** By topic, while a search is under way: the questions that will share the next. */
  readonly #waiting = new Map<string, Map<string, Question>>();

  constructor(private readonly node: KeyDependencies) {
    node.peers.handle(searchMethod, (search) => this.#searchHere(search));
  }

  partitionCountOf(topicId: string): number {
    return this.node.metadata.image.topicsById.get(topicId)?.partitions.length ?? 0;
  }

  flag(partition: Partition, { key, fingerprint }: Pick<KeyMark, "key" | "fingerprint">): Disposable {
    const name = nameOfKey(key);
    const flag = { partition, fingerprint };
    const flags = this.#flags.getOrInsertComputed(name, () => new Set()).add(flag);
    return new Cleanup(() => flags.delete(flag) && flags.size === 0 && this.#flags.delete(name));
  }

  /** Every use of the key that there was at the call. Throws a retriable error unless all of the topic's leaders answer. */
  usesOf(topicId: string, key: KeyHash): Promise<readonly Use[]> {
    const isIdle = !this.#waiting.has(topicId);
    const waiting = this.#waiting.getOrInsertComputed(topicId, () => new Map());
    const { promise } = waiting.getOrInsertComputed(nameOfKey(key), () => ({ key, ...Promise.withResolvers() }));
    if (isIdle) this.#drain(topicId, waiting);
    return promise;
  }

  /** `batches` is not empty. */
  progressOf({ id: { topicId, index } }: Partition, batches: readonly KeyedBatch[]): Progress {
    const { nextOffset, fingerprint, isLast: isComplete, isSpread } = batches.at(-1)!;
    const count = recordCountOf(batches);
    const partitionCount = this.partitionCountOf(topicId);
    return {
      index,
      count,
      offset: batches[0].baseOffset,
      nextOffset,
      fingerprint,
      isComplete,
      isSpread,
      partitionCount,
    };
  }

  async #drain(topicId: string, waiting: Map<string, Question>): Promise<void> {
    while (waiting.size > 0) {
      await this.node.host.clock.nextTurn(); // Requests that have arrived already join this search.
      const questions = [...waiting.values()];
      waiting.clear();
      try {
        const uses = Map.groupBy(await this.#search(topicId, questions.map(({ key }) => key)), ({ at }) => at);
        questions.forEach(({ resolve }, at) => resolve(uses.get(at) ?? []));
      } catch (error) {
        for (const { reject } of questions) reject(error);
      }
    }
    this.#waiting.delete(topicId);
  }

  async #search(topicId: string, keys: readonly KeyHash[]): Promise<Use[]> {
    const topic = this.node.metadata.image.topicsById.get(topicId);
    if (!topic) throw unknownTopicId(topicId);
    const { partitions, name } = topic;
    // Nothing has been written, so even a timeout must not leave the caller in doubt.
    const unsure = (cause: string) =>
      new KafkaError(ErrorCode.LeaderNotAvailable, `Cannot tell whether ${name} has this idempotency key: ${cause}`);
    const byLeader = Map.groupBy(partitions.keys(), (index) => partitions[index].leader);
    if (byLeader.has(NO_LEADER)) throw unsure(`partition ${byLeader.get(NO_LEADER)![0]} has no leader now`);
    const answers = Array.from(
      byLeader,
      ([leader, indexes]) =>
        callNode(this.node, leader, searchMethod, { topicId, partitionCount: partitions.length, indexes, keys })
          .catch((error) => Promise.reject(unsure(errorFields(error).errorMessage))),
    );
    return (await Promise.all(answers)).flat();
  }

  async #searchHere({ topicId, partitionCount, indexes, keys }: is.Infer<typeof Search>): Promise<Use[]> {
    const partitions = indexes.map((index) => this.node.replicas.leader({ id: topicId }, index));
    // Or a later search from here would leave out the partition to which the asker is about to write.
    if (this.partitionCountOf(topicId) < partitionCount) throw partitions[0].notLeader();
    const uses: Use[] = [];
    for (const [at, key] of keys.entries()) {
      for (const { partition: { id }, fingerprint } of this.#flags.get(nameOfKey(key)) ?? []) {
        if (id.topicId === topicId) uses.push({ at, index: id.index, fingerprint });
      }
      for (const partition of partitions) {
        const batches = partition.log.requestKeys.batchesOf(key);
        if (batches.length === 0) continue;
        const progress = this.progressOf(partition, batches);
        const { index, fingerprint, nextOffset } = progress;
        uses.push({ at, index, fingerprint, progress: nextOffset <= partition.highWatermark ? progress : undefined });
      }
    }
    await Promise.all(partitions.map((partition) => confirmLogEnd(this.node, partition)));
    return uses;
  }
}
