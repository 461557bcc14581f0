import assert from "node:assert/strict";

const CATCH_UP_MS = 120_000;

/** What the readers of one group have been given of a topic that deletes nothing, and what they have committed. */
export class GroupProgress {
  #deadlineMs;

  constructor(workload, groupId, { name, partitions }) {
    this.workload = workload;
    this.groupId = groupId;
    this.topic = name;
    /** By partition: the offset below which some reader has been given every record. */
    this.delivered = Array(partitions).fill(0);
    /** By partition: the offset of the last commit that was acknowledged. */
    this.committed = Array(partitions).fill(0);
  }

  /** Readers go on while others write, and must then get to the end in good time. */
  get hasWorkLeft() {
    const { workload: { isRunning, checker, world }, topic, committed } = this;
    if (isRunning) return true;
    const ends = committed.map((_, index) => checker.endOf(`${topic}-${index}`));
    this.#deadlineMs ??= world.nowMs + CATCH_UP_MS;
    assert(world.nowMs < this.#deadlineMs, `Group ${this.groupId} is stuck at ${committed}, short of ${ends}`);
    return ends.some((end, index) => committed[index] < end);
  }

  deliver({ partition, offset, value }) {
    this.workload.checker.saw(`${this.topic}-${partition}`, offset, value);
    this.checkNotSkipped(partition, offset);
    this.delivered[partition] = Math.max(this.delivered[partition], offset + 1);
  }

  checkNotSkipped(partition, offset) {
    const next = this.delivered[partition];
    if (offset > next) {
      assert.fail(`Group ${this.groupId} skips from ${next} to ${offset} of ${this.topic}-${partition}`);
    }
  }

  /** `committed` is what had been acknowledged when the reader asked. */
  checkNotRepeated(partition, offset, committed) {
    if (offset >= committed) return;
    assert.fail(`Group ${this.groupId} has gone back from ${committed} to ${offset} of ${this.topic}-${partition}`);
  }
}
