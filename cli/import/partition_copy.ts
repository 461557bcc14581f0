import type { SourcePosition, SourceStretch } from "../../protocol/client/follower.ts";
import { nameOf, type Position } from "../../protocol/client/partitions.ts";
import { ZERO_UUID } from "../../protocol/schema.ts";
import { notACopy, requireAgreement } from "./agreement.ts";
import type { Configs } from "./configs.ts";
import type { Bounds, Destination } from "./door.ts";
import type { Receipt } from "./receipts.ts";
import type { Run } from "./run.ts";

/** The source's partition as the run found it. It ends at its first open transaction. */
interface Original extends Bounds {
  readonly topicId: string;
  readonly configs: Configs;
  readonly writtenEnd: number;
}

/** One partition in one run. */
export class PartitionCopy implements Position {
  readonly topic: string;
  readonly partition: number;
  /** Everything below is known to be the source's, and is committed here. */
  offset = 0;
  records = 0;
  bytes = 0;
  /** Where this run began. */
  #firstOffset?: number;
  #hasMetHoles = false;

  constructor(readonly destination: Destination, readonly original: Original, private earlier?: Receipt) {
    ({ topic: this.topic, partition: this.partition } = destination);
  }

  get isDone(): boolean {
    return this.offset >= this.original.end;
  }

  get isFirstCopy(): boolean {
    return !this.#firstOffset;
  }

  /** Offsets, of which some hold no record. */
  get remaining(): number {
    return Math.max(0, this.original.end - Math.max(this.offset, this.original.start));
  }

  get sourcePosition(): SourcePosition {
    const { topic, partition, offset, original: { topicId } } = this;
    return { topic, topicId, partition, offset, leaderEpoch: -1 };
  }

  hasPolicy(policy: "compact" | "delete"): boolean {
    return this.original.configs.get("cleanup.policy")?.value?.includes(policy) ?? false;
  }

  /** Goes to the end of the log here, or throws unless that log is a copy. `end` is the source's, if it has moved. */
  async findPlace(run: Run, end = this.original.end): Promise<void> {
    const { topic, partition, original: { start, topicId } } = this;
    const here = await run.door.boundsOf(this.destination);
    const isResumed = this.#firstOffset !== undefined;
    if (here.end === 0) this.earlier = undefined;
    const receipt = isResumed ? this.receipt(run) : this.earlier;
    if (receipt && receipt.clusterId !== run.sourceClusterId) {
      throw notACopy(`It was imported from another cluster, with the id ${receipt.clusterId}`);
    }
    if (receipt && receipt.topicId !== topicId && ![receipt.topicId, topicId].includes(ZERO_UUID)) {
      throw notACopy("The source's topic has been made anew since the last import");
    }
    const isCompacted = this.hasPolicy("compact");
    await requireAgreement(run, { topic, partition, here, there: { start, end }, isCompacted, receipt });
    this.offset = here.end;
    this.#firstOffset ??= here.end;
  }

  async store(run: Run, stretch: SourceStretch): Promise<void> {
    const { offset, nextOffset } = stretch;
    if (stretch.isDeleted && offset > 0) {
      run.addProblem(
        `The source deleted offsets ${offset} to ${nextOffset - 1} of ${nameOf(this)} before they were copied`,
      );
    }
    if (stretch.hasHoles && !this.#hasMetHoles && this.#mayHaveMissedTombstones(run)) {
      run.addProblem(
        `${nameOf(this)} may keep keys that the source has deleted, since the last import is older than ` +
          "delete.retention.ms; delete the topic here to copy it afresh",
      );
    }
    this.#hasMetHoles ||= stretch.hasHoles;
    await run.door.store(this.destination, stretch);
    this.offset = nextOffset;
    this.records += stretch.recordCount;
    this.bytes += stretch.bytes.length;
  }

  receipt({ sourceClusterId: clusterId, startMs }: Run): Receipt {
    const { topic, partition, offset, original: { topicId } } = this;
    const timeMs = this.isDone || this.isFirstCopy ? startMs : this.earlier?.timeMs ?? 0;
    return { topic, partition, offset, clusterId, topicId, timeMs };
  }

  #mayHaveMissedTombstones({ startMs }: Run): boolean {
    const keptMs = Number(this.original.configs.get("delete.retention.ms")?.value);
    return this.hasPolicy("compact") && !this.isFirstCopy && startMs - (this.earlier?.timeMs ?? 0) > keptMs;
  }
}
