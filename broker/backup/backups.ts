/**
 * Takes a backup of the whole site from any node. `cut.ts` chooses where each log ends, the leaders serve their batches
 * unchanged (`source.ts`), and `archive.ts` frames them. `restore.ts` makes a data directory of the result.
 *
 * A backup is whole or ends in a failure: nothing is ever left out.
 */
import { Alarm } from "../../host/async.ts";
import { logBug } from "../../host/log_bug.ts";
import type { Host } from "../../host/mod.ts";
import { Backoff, retry } from "../../host/retry.ts";
import { ErrorCode, ignoreRefusal, isRefusal, KafkaError } from "../../protocol/errors.ts";
import { type DataDirectory, randomId } from "../../storage/data_directory.ts";
import { firstOffsetIn } from "../../storage/request_keys.ts";
import { RELEASE } from "../base/release.ts";
import { callNode, type Cluster } from "../cluster/call_node.ts";
import { eventualSiteIdOf } from "../cluster/site_id.ts";
import { requireVersion } from "../metadata/image.ts";
import { NO_LEADER } from "../metadata/records.ts";
import { ArchiveWriter, type Entry } from "./archive.ts";
import { type Cut, cutSite } from "./cut.ts";
import { BACKUP_FORMAT, folderOf, type Manifest, manifestEntry, recordsEntry } from "./manifest.ts";
import { keysEntry, producersEntry } from "./removed_batches.ts";
import { holdChores, type LogCut, readCut, readCutKeys, readCutProducers } from "./source.ts";

/** Long enough for a failover or a repair. */
const RETRY_TIMEOUT_MS = 30_000;
const FIRST_RETRY_MS = 50;
const MAX_RETRY_MS = 1000;
/** If the node that takes the backup dies, the others go on with retention and compaction after this long. */
const CHORE_HOLD_MS = 30_000;
const RENEWAL_MS = 2000;
/** A reader that takes nothing for this long must not keep retention waiting. */
const STALL_MS = 5 * 60_000;

interface Dependencies extends Cluster {
  readonly host: Host;
  readonly router: { readonly closed: AbortSignal };
}

/** A backup that is under way. Dispose of it to give it up. */
export interface Backup extends Disposable {
  /** The archive, in parts that the caller then owns. A failure is written into it, and not thrown. */
  readonly parts: AsyncIterator<Uint8Array, void>;
}

export class Backups {
  #running?: AbortSignal;

  constructor(private readonly node: Dependencies, private readonly directory: Pick<DataDirectory, "identity">) {}

  /** Resolves once it is settled what the backup holds. Throws a `KafkaError`. */
  async begin(): Promise<Backup> {
    requireVersion(this.node.metadata.image, 2, "A backup");
    // One at a time bounds the memory.
    if (this.#running?.aborted === false) {
      throw new KafkaError(ErrorCode.BrokerNotAvailable, "This node is taking another backup; wait for that to end");
    }
    const run = new BackupRun(this.node);
    this.#running = run.ended;
    try {
      const cut = await run.cut();
      return { parts: run.write(this.#manifestOf(cut), cut.logs), [Symbol.dispose]: () => run.end("It was given up") };
    } catch (error) {
      run.end("It did not begin");
      throw error;
    }
  }

  #manifestOf({ image, logs }: Cut): Manifest {
    const { host, metadata, nodeId } = this.node;
    const { identity } = this.directory;
    return {
      format: BACKUP_FORMAT,
      release: RELEASE,
      takenMs: host.clock.wallMs(),
      clusterId: metadata.clusterId,
      clusterName: identity.clusterName,
      siteId: eventualSiteIdOf(identity, metadata),
      nodeId: image.nodes.get(nodeId)?.isWitness ? image.brokers[0].id : nodeId,
      partitions: logs.map(({ topicId, index, startOffset, endOffset, sparseBelow, segmentBytes, sizeBytes }) => {
        const { name: topic } = image.topicsById.get(topicId)!;
        return { topic, index, startOffset, endOffset, sparseBelow, segmentBytes, sizeBytes };
      }),
      metadata: image.snapshot(),
    };
  }
}

class BackupRun {
  readonly ended: AbortSignal;
  readonly #ending = new AbortController();
  readonly #id: string;
  readonly #renewal: Alarm;
  #progressMs: number;

  constructor(private readonly node: Dependencies) {
    const { host, host: { clock }, router } = node;
    this.ended = this.#ending.signal;
    this.#id = randomId(host);
    this.#progressMs = clock.monotonicMs();
    this.#renewal = new Alarm(clock, () => {
      if (router.closed.aborted) this.end("The node is stopping");
      else if (clock.monotonicMs() - this.#progressMs > STALL_MS) this.end("Its reader took nothing for five minutes");
      else this.#holdChores(CHORE_HOLD_MS);
    });
  }

  async cut(): Promise<Cut> {
    await this.#holdChores(CHORE_HOLD_MS);
    return await this.#retry(() => cutSite(this.node)).catch((error) => {
      if (!(error instanceof KafkaError)) throw error;
      throw new KafkaError(ErrorCode.BrokerNotAvailable, `A backup would not be whole now: ${error.message}`);
    });
  }

  async *write(manifest: Manifest, logs: readonly LogCut[]): AsyncGenerator<Uint8Array, void> {
    const { logger } = this.node.host;
    const archive = new ArchiveWriter(manifest.takenMs);
    try {
      yield* archive.add(manifestEntry(manifest));
      for (const [at, cut] of logs.entries()) {
        const folder = folderOf(manifest.partitions[at]);
        if (cut.startOffset > 0) {
          for await (const entry of this.#removedBatches(cut, folder)) yield* archive.add(entry);
        }
        for (let { startOffset: offset, cleanOffset } = cut; offset < cut.endOffset;) {
          const request = { cut: { ...cut, cleanOffset }, offset };
          const piece = await this.#read(
            cut,
            folder,
            (leader) => callNode(this.node, leader, readCut, request, "bulk"),
          );
          yield* archive.add(recordsEntry(folder, offset, piece.bytes));
          ({ nextOffset: offset, cleanOffset } = piece);
        }
      }
      this.end("It is complete");
      logger.info(`A backup of ${logs.length} partitions has been taken`);
      yield* archive.end();
    } catch (error) {
      if (!(error instanceof KafkaError)) logBug(logger, "A backup", error);
      const reason = error instanceof KafkaError ? error.message : "The broker failed; see its log";
      this.end(reason);
      logger.warn(`A backup has failed: ${reason}`);
      yield* archive.abandon(reason);
    }
  }

  end(reason: string): void {
    if (this.ended.aborted) return;
    this.#ending.abort(new KafkaError(ErrorCode.BrokerNotAvailable, reason));
    this.#renewal[Symbol.dispose]();
    this.#holdChores(0);
  }

  async *#removedBatches(cut: LogCut, folder: string): AsyncGenerator<Entry> {
    const { node } = this;
    for (let endOffset = cut.startOffset;;) {
      const request = { cut, endOffset };
      const { bytes } = await this.#read(cut, folder, (leader) => callNode(node, leader, readCutKeys, request, "bulk"));
      if (bytes.length === 0) break;
      endOffset = firstOffsetIn(bytes);
      yield keysEntry(folder, bytes);
    }
    for (let firstId = 0;;) {
      const request = { cut, firstId };
      const page = await this.#read(cut, folder, (leader) => callNode(node, leader, readCutProducers, request, "bulk"));
      if (page.length === 0) break;
      firstId = page.at(-1)!.id + 1;
      yield producersEntry(folder, page);
    }
  }

  #read<Result>(cut: LogCut, name: string, ask: (leader: number) => Promise<Result>): Promise<Result> {
    this.ended.throwIfAborted();
    this.#progressMs = this.node.host.clock.monotonicMs();
    return this.#retry(async () => await ask(this.#leaderOf(cut, name)));
  }

  #leaderOf(cut: LogCut, name: string): number {
    const state = this.node.metadata.image.partition(cut);
    if (!state) throw new KafkaError(ErrorCode.OffsetOutOfRange, `${name} was deleted meanwhile; take another backup`);
    if (state.leader === NO_LEADER) throw new KafkaError(ErrorCode.LeaderNotAvailable, `${name} has no leader`);
    return state.leader;
  }

  /** A node that misses this is found out if it comes to serve a read. */
  async #holdChores(durationMs: number): Promise<void> {
    this.#renewal.ringWithin(RENEWAL_MS);
    const nodes = this.node.metadata.image.nodes.values().filter(({ status }) => status !== "fenced");
    const request = { id: this.#id, durationMs };
    await Promise.all(nodes.map(({ id }) => callNode(this.node, id, holdChores, request).catch(ignoreRefusal)));
  }

  #retry<Result>(attempt: () => Promise<Result>): Promise<Result> {
    return retry(this.node.host.clock, {
      backoff: new Backoff(FIRST_RETRY_MS, MAX_RETRY_MS),
      timeoutMs: RETRY_TIMEOUT_MS,
      signal: this.node.router.closed,
      isRetriable: (error) =>
        error instanceof KafkaError && !isRefusal(error, ErrorCode.OffsetOutOfRange) && !this.ended.aborted,
    }, attempt);
  }
}
