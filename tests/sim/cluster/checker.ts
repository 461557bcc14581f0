/** The properties that must hold whatever the faults: some watched as the brokers run, the rest checked at the end. */
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { Link } from "../../../broker/cluster/peers/link.ts";
import { RaftStore } from "../../../broker/cluster/raft/store.ts";
import { concat } from "../../../protocol/writer.ts";

export class Checker {
  /** By partition: the value at each offset that was acknowledged or shown to a consumer. */
  #values = new Map();
  #leaders = new Map();
  /** By partition: the highest high watermark that any leader has reached. */
  #committed = new Map();
  /** By directory id: the latest vote that the node has sent. */
  #votes = new Map();
  #taps = new DisposableStack();

  constructor(site, fail) {
    this.site = site;
    this.#tapRaft(fail);
  }

  /** An offset never shows two values. */
  saw(partition, offset, value) {
    const values = this.#values.get(partition) ?? this.#values.set(partition, new Map()).get(partition);
    assert.equal(value, values.get(offset) ?? value, `Offset ${offset} of ${partition} has shown two values`);
    values.set(offset, value);
  }

  /** Looks inside the brokers. */
  inspect() {
    const replicas = this.site.boxes.flatMap(({ services, nodeId }) =>
      services?.replicas.all().map((partition) => ({
        partition,
        nodeId,
        key: `${partition.name} (${partition.id.topicId})`,
      })) ?? []
    );
    for (const { partition, nodeId, key } of replicas.filter(({ partition }) => partition.isLeader)) {
      this.#claim(`epoch ${partition.leaderEpoch} of ${key}`, nodeId);
      if (partition.highWatermark < (this.#committed.get(key)?.offset ?? 0)) continue;
      this.#committed.set(key, { offset: partition.highWatermark, partitionEpoch: partition.state.partitionEpoch });
    }
    for (const { partition: { state, log }, nodeId, key } of replicas) {
      const committed = this.#committed.get(key);
      // A node whose metadata lags may only believe itself a member.
      if (!committed || !state.isr.includes(nodeId) || state.partitionEpoch < committed.partitionEpoch) continue;
      assert(
        log.endOffset >= committed.offset,
        `Node ${nodeId} is in the ISR of ${key} without all that was committed`,
      );
    }
  }

  /** `stored` is what a consumer finds once the faults have stopped. Values are `<producer>:<sequence>:…`. */
  checkRecords(partition, startOffset, stored) {
    for (const [offset, value] of this.#values.get(partition) ?? []) {
      if (offset >= startOffset) {
        assert.equal(stored[offset - startOffset], value, `Offset ${offset} of ${partition} is lost`);
      }
    }
    const next = new Map();
    for (const value of stored) {
      const [producer, sequence] = value.split(":").map(Number);
      const expected = next.get(producer) ?? (startOffset === 0 ? 0 : sequence);
      assert.equal(
        sequence,
        expected,
        `Producer ${producer}'s records in ${partition} are repeated, missing or out of order`,
      );
      next.set(producer, sequence + 1);
    }
  }

  async checkReplicasAgree() {
    for (const { name, partitions } of this.site.image.topics.values()) {
      for (const [index, { replicas }] of partitions.entries()) {
        const logs = replicas.map((id) => this.site.box(id).partition(name, index).log);
        await this.site.world.until(
          `${name}-${index} to settle`,
          () => logs.every((log) => log.endOffset === logs[0].endOffset),
        );
        const start = Math.max(...logs.map((log) => log.startOffset));
        const [first, ...others] = await Promise.all(
          logs.map((log) => Array.fromAsync(log.batches(start, log.endOffset))),
        );
        for (const other of others) {
          assert(Buffer.compare(concat(first), concat(other)) === 0, `Replicas of ${name}-${index} differ`);
        }
      }
    }
  }

  [Symbol.dispose]() {
    this.#taps.dispose();
  }

  #claim(office, holder) {
    assert.equal(holder, this.#leaders.get(office) ?? holder, `Two nodes have led ${office}`);
    this.#leaders.set(office, holder);
  }

  /** A term has one controller, and a vote is remembered by whoever has sent it. */
  #tapRaft(fail) {
    const guarded = (check) => {
      try {
        check();
      } catch (error) {
        fail(error);
      }
    };
    const onMessage = (from, to, { kind, term, isTrial, isGranted }) => {
      if (kind === "append") this.#claim(`term ${term} of the metadata`, from);
      if (isTrial || !(kind === "askVote" || isGranted)) return;
      const votedFor = kind === "askVote" ? from : to;
      this.#claim(`the vote of ${from} in term ${term}`, votedFor);
      this.#votes.set(from, { term, votedFor });
    };
    const onStart = (directoryId, { term, votedFor }) => {
      const sent = this.#votes.get(directoryId);
      assert(
        !sent || term > sent.term || (term === sent.term && votedFor === sent.votedFor),
        "A node has forgotten its vote",
      );
    };
    const directoryOf = (link) =>
      this.site.boxes.find((box) => box.process === link.wire.connection.process)?.directoryId;

    const { notify } = Link.prototype;
    const { open } = RaftStore;
    this.#taps.defer(() => Object.assign(Link.prototype, { notify }) && Object.assign(RaftStore, { open }));
    Link.prototype.notify = function (method, message) {
      if (method.name === "raft") guarded(() => onMessage(directoryOf(this), this.peer.directoryId, message));
      return notify.call(this, method, message);
    };
    RaftStore.open = async (directory) => {
      const stored = await open(directory);
      const { directoryId } = directory.identity;
      this.site.boxes.find((box) => box.process?.host === directory.host).directoryId = directoryId;
      guarded(() => onStart(directoryId, stored.ballot));
      return stored;
    };
  }
}
