import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { DiskSpace } from "../../storage/disk_space.ts";
import type { Log } from "../../storage/log.ts";
import type { Volume } from "../../storage/volume.ts";
import type { TopicConfig } from "../config/mod.ts";
import type { TopicIdPartition } from "../metadata/commands.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";
import type { TrimQueue } from "./trim_queue.ts";

/** Space is freed a segment at a time, so segments are kept small beside the disk, whatever `disk.full.policy` is now. */
const MIN_SEGMENTS_PER_DISK = 32;
/** And beside `retention.bytes`, but not so small that closing and removing them costs more than filling them. */
const SEGMENTS_PER_RETENTION = 4;
const MIN_RETAINED_SEGMENT_BYTES = 1024 * 1024;
/** How much of a full disk's reserve the uplink's dead letters may use. */
const DEAD_LETTER_SHARE = 1 / 4;

/** How much of its disk one replica may take, and when it is due to be trimmed to `retention.bytes`. */
export class DiskAllowance {
  #config!: TopicConfig;
  #isForDeadLetters = false;
  /** The bytes of dead letters that have been stored since the disk became full. */
  #bytesInReserve = 0;
  /** The size is compared with `retention.bytes` each time that this much has been stored. */
  #trimStepBytes = Infinity;
  #bytesSinceTrim = 0;

  constructor(
    private readonly node: { readonly space: DiskSpace; readonly trims: TrimQueue },
    private readonly id: TopicIdPartition & { readonly topicName: string },
    private readonly log: Log,
    private readonly volume: Volume,
  ) {}

  get isOutOfRoom(): boolean {
    return this.node.space.isRefusing(this.volume) && !this.mayUseReserve;
  }

  /**
   * A full disk's reserve is for the internal topics. Dead letters get a share, since retention cannot delete a rejected
   * record until the uplink has written its dead letter.
   */
  get mayUseReserve(): boolean {
    const hasShare = this.#isForDeadLetters &&
      this.#bytesInReserve < DEAD_LETTER_SHARE * this.node.space.reserveFor(this.volume);
    return hasShare || isInternalTopic(this.id.topicName);
  }

  get segmentBytes(): number {
    const { node: { space }, volume } = this;
    const config = this.#config;
    return Math.min(
      config["segment.bytes"],
      space.capacityOf(volume) / MIN_SEGMENTS_PER_DISK,
      isLimitedBySize(config)
        ? Math.max(MIN_RETAINED_SEGMENT_BYTES, config["retention.bytes"] / SEGMENTS_PER_RETENTION)
        : Infinity,
      // On a full disk, the reserve is all the room that there is for rewriting a segment.
      config["cleanup.policy"].includes("compact") ? space.reserveFor(volume) / 2 : Infinity,
    );
  }

  update(config: TopicConfig, { isForDeadLetters }: { isForDeadLetters: boolean }): void {
    this.#config = config;
    this.#isForDeadLetters = isForDeadLetters;
    this.#trimStepBytes = isLimitedBySize(config) ? this.segmentBytes / 2 : Infinity;
  }

  /** Throws if there is no room. Partitions that outrun their retention are refused before they fill the disk for all. */
  admit(bytes: number, isLeader: boolean): void {
    const { node: { space, trims }, id, volume } = this;
    const isTrimDue = this.#bytesSinceTrim + bytes > this.#trimStepBytes;
    if (isTrimDue && isLeader && trims.isBehind(volume) && this.#isOverSize) {
      throw new KafkaError(
        ErrorCode.KafkaStorageError,
        `${id.topicName}-${id.index} is written faster than its retention.bytes can be enforced, and the disk is ` +
          `short of room`,
      );
    }
    if (!this.mayUseReserve) space.admit(volume, bytes);
  }

  /** Is told of each batch once the log has it. */
  count(bytes: number): void {
    const { space, trims } = this.node;
    if (this.#isForDeadLetters) this.#bytesInReserve = space.isRefusing(this.volume) ? this.#bytesInReserve + bytes : 0;
    if (this.#trimStepBytes === Infinity || (this.#bytesSinceTrim += bytes) <= this.#trimStepBytes) return;
    if (this.#isOverSize) trims.add(this.id, this.#bytesSinceTrim);
    this.#bytesSinceTrim = 0;
  }

  get #isOverSize(): boolean {
    return this.log.size > this.#config["retention.bytes"];
  }
}

function isLimitedBySize(config: TopicConfig): boolean {
  return config["cleanup.policy"].includes("delete") && config["retention.bytes"] >= 0;
}
