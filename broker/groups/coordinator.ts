/** Keeps a shard of groups for each partition of `__consumer_offsets` that this broker leads, and routes to them. */
import { type Logger, messageOf } from "../../host/mod.ts";
import { ErrorCode, errorFields, KafkaError } from "../../protocol/errors.ts";
import { NO_LEADER } from "../metadata/records.ts";
import { OFFSETS_TOPIC } from "../metadata/topic_names.ts";
import type { Partition } from "../replication/partition.ts";
import type { Services } from "../services.ts";
import { throttled } from "../throttled.ts";
import { partitionOfGroup } from "./records.ts";
import { Shard } from "./shard.ts";

/** Most loads take less, and a client that is told of one backs off for longer. */
const LOAD_WAIT_MS = 1000;
const LOAD_RETRY_MS = 5000;
const LOG_LINES_PER_MINUTE = 120;

type Dependencies = Pick<Services, "host" | "config" | "nodeId" | "peers" | "metadata" | "replicas">;

interface Slot {
  readonly partition: Partition;
  readonly shard: Shard;
  status: "loading" | "serving" | "failed";
  /** Requests that wait for the load. */
  readonly waiters: Set<() => void>;
  retry?: Disposable;
}

export class GroupCoordinator {
  /** Throttled, because clients can cause most of its lines at will. */
  readonly logger: Logger;
  readonly #services: Dependencies;
  /** By partition index. */
  readonly #slots = new Map<number, Slot>();
  readonly #subscriptions: Disposable[];
  #creatingTopic: Promise<void> | undefined;

  constructor(services: Dependencies) {
    const { host } = services;
    const at = (level: keyof Logger) => throttled(host.clock, LOG_LINES_PER_MINUTE, (line) => host.logger[level](line));
    this.logger = { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
    this.#services = { ...services, host: { ...host, logger: this.logger } };
    this.#subscriptions = [
      services.replicas.onChange(() => this.#followLeadership()),
      services.metadata.onChange(() => this.#dropOrphanedOffsets()),
    ];
    this.#followLeadership();
  }

  /** Creates the offsets topic on first use, so that a broker without groups keeps no files for them. */
  ensureTopic(): Promise<void> {
    if (this.#services.metadata.image.topics.has(OFFSETS_TOPIC)) return this.#creatingTopic ?? Promise.resolve();
    return this.#creatingTopic ??= this.#createTopic().finally(() => this.#creatingTopic = undefined);
  }

  /** The node that coordinates a group, or `NO_LEADER`. */
  nodeOf(groupId: string): number {
    return this.#partitions()[this.#indexOf(groupId)]?.leader ?? NO_LEADER;
  }

  /** Calls `use` with the group's shard, at once unless that is loading, or else `refuse` with what is in the way. */
  withShard<Result>(
    groupId: string,
    use: (shard: Shard) => Result | Promise<Result>,
    refuse: (errorCode: ErrorCode) => NoInfer<Result>,
  ): Result | Promise<Result> {
    const slot = this.#slots.get(this.#indexOf(groupId));
    if (!slot) return refuse(ErrorCode.NotCoordinator);
    const proceed = () => {
      const errorCode = obstacleOf(slot);
      return errorCode ? refuse(errorCode) : use(slot.shard);
    };
    return slot.status === "loading" ? this.#awaitLoad(slot).then(proceed) : proceed();
  }

  /** The groups that this broker coordinates. With an error, some may be missing. */
  async list() {
    const slots = [...this.#slots.values()];
    await Promise.all(slots.filter((slot) => slot.status === "loading").map((slot) => this.#awaitLoad(slot)));
    const led = slots.filter((slot) => slot.shard.isLeading);
    return {
      errorCode: led.map(obstacleOf).find((errorCode) => errorCode) ?? ErrorCode.None,
      groups: led.flatMap((slot) => slot.shard.list()),
    };
  }

  close(): void {
    for (const subscription of this.#subscriptions) subscription[Symbol.dispose]();
    for (const [index, slot] of this.#slots) this.#resign(index, slot);
  }

  #partitions() {
    return this.#services.metadata.image.topics.get(OFFSETS_TOPIC)?.partitions ?? [];
  }

  #indexOf(groupId: string): number {
    return partitionOfGroup(groupId, Math.max(1, this.#partitions().length));
  }

  async #createTopic(): Promise<void> {
    const { config: { settings }, metadata, replicas } = this.#services;
    try {
      await metadata.submit({
        kind: "createTopic",
        name: OFFSETS_TOPIC,
        partitionCount: settings["offsets.topic.num.partitions"],
        replicationFactor: null,
        overrides: { "segment.bytes": String(settings["offsets.topic.segment.bytes"]) },
      });
    } catch (error) {
      const { errorCode, errorMessage } = errorFields(error);
      if (errorCode !== ErrorCode.TopicAlreadyExists) {
        throw new KafkaError(ErrorCode.CoordinatorNotAvailable, `Cannot create ${OFFSETS_TOPIC}: ${errorMessage}`);
      }
    }
    await replicas.settled();
  }

  #followLeadership(): void {
    const localPartition = (index: number) => this.#services.replicas.partition(OFFSETS_TOPIC, index);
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
    const slot: Slot = {
      partition,
      shard: new Shard(partition, this.#services),
      status: "loading",
      waiters: new Set(),
    };
    this.#slots.set(index, slot);
    try {
      await slot.shard.load();
      slot.status = "serving";
    } catch (error) {
      if (!slot.shard.isLeading) return;
      logger.error(`Cannot load the groups in ${OFFSETS_TOPIC}-${index}, and will try again: ${messageOf(error)}`);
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

  #dropOrphanedOffsets(): void {
    for (const slot of this.#slots.values()) if (!obstacleOf(slot)) slot.shard.dropOrphanedOffsets();
  }
}

function obstacleOf({ shard, status }: Slot): ErrorCode {
  if (!shard.isLeading) return ErrorCode.NotCoordinator;
  if (status === "loading") return ErrorCode.CoordinatorLoadInProgress;
  return status === "failed" ? ErrorCode.CoordinatorNotAvailable : ErrorCode.None;
}
