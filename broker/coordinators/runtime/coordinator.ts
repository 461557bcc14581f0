import { type Logger, messageOf } from "../../../host/mod.ts";
import { ErrorCode, errorFields, KafkaError } from "../../../protocol/errors.ts";
import { NO_LEADER } from "../../metadata/records.ts";
import type { Partition } from "../../partitions/partition.ts";
import type { Services } from "../../services.ts";
import { limitLog } from "../../../host/log_limiter.ts";

/** Most loads take less, and a client that is told of one backs off for longer. */
const LOAD_WAIT_MS = 1000;
const LOAD_RETRY_MS = 5000;
/** A list has no one coordinator to find, so clients retry this code and not NOT_COORDINATOR. */
const UNSURE_OF_LIST = ErrorCode.CoordinatorLoadInProgress;
const LOG_LINES_PER_MINUTE = 120;

export type Dependencies = Pick<Services, "host" | "config" | "nodeId" | "peers" | "metadata" | "guard" | "replicas">;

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
  openShard(partition: Partition, services: Dependencies): Shard;
}

interface Slot<Shard = AnyShard> {
  readonly partition: Partition;
  readonly shard: Shard;
  status: "loading" | "serving" | "failed";
  /** Requests that wait for the load. */
  readonly waiters: Set<() => void>;
  retry?: Disposable;
}

/** Keeps a shard for each partition of an internal topic that this broker leads, and routes each key to its own. */
export class Coordinator<Shard extends AnyShard> {
  readonly #services: Dependencies;
  /** By partition index. */
  readonly #slots = new Map<number, Slot<Shard>>();
  readonly #subscription: Disposable;
  #creatingTopic: Promise<void> | undefined;

  constructor(services: Dependencies, private readonly office: CoordinatorSpec<Shard>) {
    const { host } = services;
    // Clients can cause most of the lines at will.
    const at = (level: keyof Logger) => limitLog(host.clock, LOG_LINES_PER_MINUTE, (line) => host.logger[level](line));
    const logger = { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
    this.#services = { ...services, host: { ...host, logger } };
    this.#subscription = services.replicas.onChange(() => this.#followLeadership());
    this.#followLeadership();
  }

  /** Creates the topic on first use, so that a broker keeps no files for what nobody asks of it. */
  ensureTopic(): Promise<void> {
    if (this.#services.metadata.image.topics.has(this.office.topic)) return this.#creatingTopic ?? Promise.resolve();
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

  /** Calls `use` with the shard of a key or partition, at once unless that is loading, or else `refuse` with the obstacle. */
  withShard<Result>(
    keyOrIndex: string | number,
    use: (shard: Shard) => Result | Promise<Result>,
    refuse: (errorCode: ErrorCode) => NoInfer<Result>,
  ): Result | Promise<Result> {
    const slot = this.#slots.get(typeof keyOrIndex === "number" ? keyOrIndex : this.indexOf(keyOrIndex));
    if (!slot) return refuse(ErrorCode.NotCoordinator);
    const proceed = () => {
      const errorCode = obstacleOf(slot);
      return errorCode ? refuse(errorCode) : use(slot.shard);
    };
    return slot.status === "loading" ? this.#awaitLoad(slot).then(proceed) : proceed();
  }

  /**
   * Like `withShard`, for an answer that may take no write. Only asking tells this node whether it has been replaced
   * meanwhile, and so whether the answer is out of date.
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
    const slots = [...this.#slots.values()];
    await Promise.all(slots.filter((slot) => slot.status === "loading").map((slot) => this.#awaitLoad(slot)));
    const led = slots.filter((slot) => slot.shard.isLeading);
    const items = this.serving().flatMap(from);
    const obstacles = await Promise.all(
      led.map(async (slot) => obstacleOf(slot) || (await slot.shard.log.confirmLeadership() && UNSURE_OF_LIST)),
    );
    return { errorCode: obstacles.find((errorCode) => errorCode) ?? ErrorCode.None, items };
  }

  serving(): Shard[] {
    return [...this.#slots.values()].filter((slot) => !obstacleOf(slot)).map(({ shard }) => shard);
  }

  close(): void {
    this.#subscription[Symbol.dispose]();
    for (const [index, slot] of this.#slots) this.#resign(index, slot);
  }

  #partitions() {
    return this.#services.metadata.image.topics.get(this.office.topic)?.partitions ?? [];
  }

  async #createTopic(): Promise<void> {
    const { metadata, replicas } = this.#services;
    try {
      await metadata.submit({
        kind: "createTopic",
        name: this.office.topic,
        partitionCount: this.office.partitionCount,
        replicationFactor: null,
        overrides: { "segment.bytes": String(this.office.segmentBytes) },
      });
    } catch (error) {
      const { errorCode, errorMessage } = errorFields(error);
      if (errorCode !== ErrorCode.TopicAlreadyExists) {
        throw new KafkaError(ErrorCode.CoordinatorNotAvailable, `Cannot create ${this.office.topic}: ${errorMessage}`);
      }
    }
    await replicas.settled();
  }

  #followLeadership(): void {
    const localPartition = (index: number) => this.#services.replicas.partition(this.office.topic, index);
    for (const [index, slot] of this.#slots) {
      if (!slot.shard.isLeading || slot.partition !== localPartition(index)) this.#resign(index, slot);
    }
    for (const index of this.#partitions().keys()) {
      const partition = localPartition(index);
      if (partition?.isLeader && !this.#slots.has(index)) this.#takeOver(index, partition);
    }
  }

  async #takeOver(index: number, partition: Partition): Promise<void> {
    const { clock, logger } = this.#services.host;
    const slot: Slot<Shard> = {
      partition,
      shard: this.office.openShard(partition, this.#services),
      status: "loading",
      waiters: new Set(),
    };
    this.#slots.set(index, slot);
    try {
      await slot.shard.load();
      slot.status = "serving";
    } catch (error) {
      if (!slot.shard.isLeading) return;
      logger.error(`Cannot load ${partition.name}, and will try again: ${messageOf(error)}`);
      slot.status = "failed";
      slot.retry = clock.after(LOAD_RETRY_MS, () => {
        this.#resign(index, slot);
        this.#followLeadership();
      });
    }
    for (const wake of slot.waiters) wake();
  }

  #resign(index: number, slot: Slot): void {
    this.#slots.delete(index);
    slot.retry?.[Symbol.dispose]();
    slot.shard.close();
    for (const wake of slot.waiters) wake();
  }

  #awaitLoad({ waiters }: Slot): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        timer[Symbol.dispose]();
        waiters.delete(wake);
        resolve();
      };
      const timer = this.#services.host.clock.after(LOAD_WAIT_MS, wake);
      waiters.add(wake);
    });
  }
}

function obstacleOf({ shard, status }: Slot): ErrorCode {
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
