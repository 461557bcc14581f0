/**
 * What the group and transaction coordinators share. Each keeps its state as records in an internal topic. A key (a group
 * id or a transactional id) hashes to one partition, and that partition's leader is the key's coordinator.
 *
 * For each partition that this node leads, `Coordinator` keeps a shard: the partition's state in memory, for one leader
 * epoch. A shard is built by replaying the partition through its `ShardLog`, and is dropped when the epoch ends, so
 * nothing is ever rolled back. It decides against all that it has appended, and answers only once that is committed.
 */
import { InvariantError } from "../../../host/invariant.ts";
import { logBug } from "../../../host/log_bug.ts";
import { limitLog } from "../../../host/log_limiter.ts";
import { type Host, type LogLevelName, messageOf } from "../../../host/mod.ts";
import { ErrorCode, errorFields, KafkaError } from "../../../protocol/errors.ts";
import type { Metadata } from "../../cluster/metadata.ts";
import { NO_LEADER } from "../../metadata/records.ts";
import type { Partition } from "../../partitions/partition.ts";
import type { Replicas } from "../../partitions/replicas.ts";

/** How long a request waits for its shard to load. Most loads take less, and a client that is refused backs off for longer. */
const LOAD_WAIT_MS = 1000;
const LOAD_RETRY_MS = 5000;
/** A list has no one coordinator to find, so clients retry this code and not NOT_COORDINATOR. */
const INCOMPLETE_LIST = ErrorCode.CoordinatorLoadInProgress;
const LOG_LINES_PER_MINUTE = 120;

export interface CoordinatorDependencies {
  readonly host: Host;
  readonly metadata: Metadata;
  readonly replicas: Replicas;
}

/** The state that one partition holds, for one leader epoch. */
interface AnyShard {
  readonly isLeading: boolean;
  readonly log: { confirmLeadership(): Promise<ErrorCode> };
  load(): Promise<void>;
  close(): void;
}

interface CoordinatorSpec<Shard> {
  readonly topic: string;
  readonly partitionCount: number;
  readonly segmentBytes: number;
  /** The logger of `host` is rate-limited. */
  openShard(partition: Partition, host: Host): Shard;
}

interface ShardContext<Shard = AnyShard> {
  readonly partition: Partition;
  readonly shard: Shard;
  status: "loading" | "serving" | "failed";
  /** Requests that wait for the load. */
  readonly waiters: Set<() => void>;
  retry?: Disposable;
}

/** Keeps a shard for each partition of an internal topic that this broker leads, and routes each key to its own. */
export class Coordinator<Shard extends AnyShard> {
  readonly #dependencies: CoordinatorDependencies;
  /** By partition index. */
  readonly #contexts = new Map<number, ShardContext<Shard>>();
  readonly #subscription: Disposable;
  #creatingTopic: Promise<void> | undefined;

  constructor(dependencies: CoordinatorDependencies, private readonly spec: CoordinatorSpec<Shard>) {
    const { host } = dependencies;
    // Clients can cause most of the lines at will.
    const at = (level: LogLevelName) => limitLog(host.clock, LOG_LINES_PER_MINUTE, (line) => host.logger[level](line));
    const logger = { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
    this.#dependencies = { ...dependencies, host: { ...host, logger } };
    this.#subscription = dependencies.replicas.onChange(() => this.#followLeadership());
    this.#followLeadership();
  }

  /** Creates the topic on first use, so that a broker keeps no files for what nobody asks of it. */
  ensureTopic(): Promise<void> {
    if (this.#dependencies.metadata.image.topics.has(this.spec.topic)) return this.#creatingTopic ?? Promise.resolve();
    return this.#creatingTopic ??= this.#createTopic().finally(() => this.#creatingTopic = undefined);
  }

  /** The partition that holds a key. */
  indexOf(key: string): number {
    return partitionOfKey(key, Math.max(1, this.#partitions().length));
  }

  /** The node that coordinates a key, or `NO_LEADER`. */
  nodeOf(key: string): number {
    return this.#partitions()[this.indexOf(key)]?.leader ?? NO_LEADER;
  }

  /** Calls `use` with the shard of a key or partition, at once unless that is loading, or else `refuse` with an error code. */
  withShard<Result>(
    keyOrIndex: string | number,
    use: (shard: Shard) => Result | Promise<Result>,
    refuse: (errorCode: ErrorCode) => NoInfer<Result>,
  ): Result | Promise<Result> {
    const context = this.#contexts.get(typeof keyOrIndex === "number" ? keyOrIndex : this.indexOf(keyOrIndex));
    if (!context) return refuse(ErrorCode.NotCoordinator);
    const proceed = () => {
      const errorCode = errorCodeOf(context);
      return errorCode ? refuse(errorCode) : use(context.shard);
    };
    return context.status === "loading" ? this.#awaitLoad(context).then(proceed) : proceed();
  }

  /**
   * Like `withShard`, for an answer that may write nothing. Such an answer is stale if another node has become the leader
   * meanwhile, so the other replicas are asked before it is returned.
   */
  withConfirmedShard<Result>(
    keyOrIndex: string | number,
    use: (shard: Shard) => Result | Promise<Result>,
    refuse: (errorCode: ErrorCode) => NoInfer<Result>,
  ): Result | Promise<Result> {
    return this.withShard<Result>(keyOrIndex, async (shard) => {
      const result = await use(shard);
      const errorCode = await shard.log.confirmLeadership();
      return errorCode ? refuse(errorCode) : result;
    }, refuse);
  }

  /** Gathers from every shard that this broker leads. With an error, some may be missing. */
  async gather<Item>(from: (shard: Shard) => Item[]): Promise<{ errorCode: ErrorCode; items: Item[] }> {
    const contexts = [...this.#contexts.values()];
    await Promise.all(
      contexts.filter((context) => context.status === "loading").map((context) => this.#awaitLoad(context)),
    );
    const led = contexts.filter((context) => context.shard.isLeading);
    const items = this.serving().flatMap(from);
    const errorCodes = await Promise.all(
      led.map(async (context) =>
        errorCodeOf(context) || (await context.shard.log.confirmLeadership() && INCOMPLETE_LIST)
      ),
    );
    return { errorCode: errorCodes.find((errorCode) => errorCode) ?? ErrorCode.None, items };
  }

  serving(): Shard[] {
    return [...this.#contexts.values()].filter((context) => !errorCodeOf(context)).map(({ shard }) => shard);
  }

  close(): void {
    this.#subscription[Symbol.dispose]();
    for (const [index, context] of this.#contexts) this.#resign(index, context);
  }

  #partitions() {
    return this.#dependencies.metadata.image.topics.get(this.spec.topic)?.partitions ?? [];
  }

  async #createTopic(): Promise<void> {
    const { metadata, replicas } = this.#dependencies;
    try {
      await metadata.submit({
        kind: "createTopic",
        name: this.spec.topic,
        partitionCount: this.spec.partitionCount,
        replicationFactor: null,
        overrides: { "segment.bytes": String(this.spec.segmentBytes) },
      });
    } catch (error) {
      const { errorCode, errorMessage } = errorFields(error);
      if (errorCode !== ErrorCode.TopicAlreadyExists) {
        throw new KafkaError(ErrorCode.CoordinatorNotAvailable, `Cannot create ${this.spec.topic}: ${errorMessage}`);
      }
    }
    await replicas.settled([this.spec.topic]);
  }

  #followLeadership(): void {
    const localPartition = (index: number) => this.#dependencies.replicas.partition(this.spec.topic, index);
    for (const [index, context] of this.#contexts) {
      if (!context.shard.isLeading || context.partition !== localPartition(index)) this.#resign(index, context);
    }
    for (const index of this.#partitions().keys()) {
      const partition = localPartition(index);
      if (partition?.isLeader && !this.#contexts.has(index)) this.#load(index, partition);
    }
  }

  async #load(index: number, partition: Partition): Promise<void> {
    const { clock, logger } = this.#dependencies.host;
    const context: ShardContext<Shard> = {
      partition,
      shard: this.spec.openShard(partition, this.#dependencies.host),
      status: "loading",
      waiters: new Set(),
    };
    this.#contexts.set(index, context);
    try {
      await context.shard.load();
      context.status = "serving";
    } catch (error) {
      if (error instanceof InvariantError) return logBug(logger, `Loading ${partition.name}`, error);
      if (!context.shard.isLeading) return;
      logger.error(`Cannot load ${partition.name}, and will try again: ${messageOf(error)}`);
      context.status = "failed";
      context.retry = clock.after(LOAD_RETRY_MS, () => {
        this.#resign(index, context);
        this.#followLeadership();
      });
    }
    for (const wake of context.waiters) wake();
  }

  #resign(index: number, context: ShardContext): void {
    this.#contexts.delete(index);
    context.retry?.[Symbol.dispose]();
    context.shard.close();
    for (const wake of context.waiters) wake();
  }

  #awaitLoad({ waiters }: ShardContext): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        timer[Symbol.dispose]();
        waiters.delete(wake);
        resolve();
      };
      const timer = this.#dependencies.host.clock.after(LOAD_WAIT_MS, wake);
      waiters.add(wake);
    });
  }
}

function errorCodeOf({ shard, status }: ShardContext): ErrorCode {
  if (!shard.isLeading) return ErrorCode.NotCoordinator;
  if (status === "loading") return ErrorCode.CoordinatorLoadInProgress;
  return status === "failed" ? ErrorCode.CoordinatorNotAvailable : ErrorCode.None;
}

/** Which partition holds a key's records: Java's `String.hashCode`, as in Kafka. */
export function partitionOfKey(key: string, partitionCount: number): number {
  let hash = 0;
  for (let at = 0; at < key.length; at++) hash = (Math.imul(hash, 31) + key.charCodeAt(at)) | 0;
  // The lowest int32 has no positive counterpart, and Kafka takes it as 0.
  return (Math.abs(hash) & 0x7fffffff) % partitionCount;
}
