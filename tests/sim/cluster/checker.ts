/** The properties that must hold whatever the faults: some watched as the brokers run, the rest checked at the end. */
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { concat } from "../../../protocol/writer.ts";
import { judgeBatches } from "../../../storage/aborted.ts";
import { recordsOf } from "../../support/records.ts";
import { committedRecordsOf } from "../../support/transactions.ts";
import { FRAGILE_TOPIC } from "./losses.ts";

/** What the checker remembers of a record. */
export const contentOf = ({ key, value }) => key ? `${key}=${value ?? ""}` : value;

export class Checker {
  /** By partition: the value at each offset that was acknowledged or shown to a consumer. */
  #values = new Map();
  #leaders = new Map();
  /** By topic id, then index: who has led each epoch, and the highest high watermark that any of them has reached. */
  #histories = new Map();
  /** By partition name: how many lines had been logged when it was first seen to have committed anything. */
  #firstCommitLine = new Map();
  /** By directory id: the latest vote that the node has sent. */
  #votes = new Map();
  /** By offset: the committed entries of the metadata log. */
  #entries = new Map();
  /** By Raft instance: how far its entries have been compared. */
  #compared = new WeakMap();
  #taps = new DisposableStack();

  constructor(site, fail) {
    this.site = site;
    this.#tapRaft(fail);
    site.onRestore = ({ directoryId, nodeId }) => {
      this.#votes.delete(directoryId);
      for (const history of [...this.#histories.values()].flat()) history.restored.add(nodeId);
    };
  }

  /** An offset never shows two values. */
  saw(partition, offset, value) {
    const values = this.#values.get(partition) ?? this.#values.set(partition, new Map()).get(partition);
    if (value !== (values.get(offset) ?? value)) {
      assert.fail(`Offset ${offset} of ${partition} has shown both ${values.get(offset)} and ${value}`);
    }
    values.set(offset, value);
  }

  /** The offset after the last that has been seen. */
  endOf(partition) {
    return (this.#values.get(partition) ?? new Map()).keys().reduce((end, offset) => Math.max(end, offset + 1), 0);
  }

  /** In order. Undefined for a partition that only transactions write to. */
  writtenTo(partition) {
    const values = this.#values.get(partition);
    return values &&
      Array.from(values, ([offset, content]) => ({ offset, content })).sort((a, b) => a.offset - b.offset);
  }

  /** Looks inside the brokers. */
  inspect() {
    for (const { services, raft } of this.site.boxes) if (services) this.#compareEntries(raft);
    const nodes = this.site.boxes.filter(({ services }) => services)
      .map(({ services, nodeId }) => ({ nodeId, partitions: services.replicas.all() }));
    for (const { nodeId, partitions } of nodes) {
      for (const partition of partitions) if (partition.isLeader) this.#inspectLeader(partition, nodeId);
    }
    for (const { nodeId, partitions } of nodes) {
      for (const it of partitions) if (it.id.topicName !== FRAGILE_TOPIC) this.#inspectReplica(it, nodeId);
    }
  }

  /** No node has logged a failure of its own, or given up records of any but the fragile topic. */
  checkLogs({ mayBeDamaged }) {
    for (const [i, line] of this.site.world.lines.entries()) {
      if (!/ (warn|error) /.test(line)) continue;
      assert(!/A request failed|no coordinator knows|(up|down)link failed/.test(line), line);
      if (line.includes(FRAGILE_TOPIC)) continue;
      assert(!/Dropping committed|no replica has|has lost records/.test(line), line);
      assert(mayBeDamaged || !line.includes("damaged"), line);
      // A power cut during a topic's creation can leave no replica with a log, and then there is nothing to give up.
      const name = / warn (\S+) goes on from/.exec(line)?.[1];
      assert(!(i >= this.#firstCommitLine.get(name)), line);
    }
  }

  /** `stored` is what a consumer finds once the faults have stopped. Producers' values are `<id>:<sequence>:…`. */
  checkRecords(partition, startOffset, stored) {
    for (const [offset, value] of this.#values.get(partition) ?? []) {
      if (offset >= startOffset) {
        assert.equal(stored[offset - startOffset], value, `Offset ${offset} of ${partition} is lost`);
      }
    }
    // Some writes are stored without their client's learning where.
    stored.forEach((value, i) => this.saw(partition, startOffset + i, value));
    const next = new Map();
    for (const value of stored.filter((value) => /^\d/.test(value))) {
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

  /** Every record is at its offset, no key is lost and no deleted key is back. `stored` may lack what has been replaced. */
  checkCompacted(partition, stored, where) {
    const written = this.#values.get(partition);
    for (const record of stored) {
      assert.equal(
        contentOf(record),
        written.get(record.offset),
        `Offset ${record.offset} of ${partition} ${where} is wrong`,
      );
    }
    const model = [...written].sort(([a], [b]) => a - b).map(([offset, content]) => {
      const [key, value] = content.split("=");
      return { offset, key, value: value || null };
    });
    assert.deepEqual(tableOf(stored), tableOf(model), `The keys of ${partition} ${where} are wrong`);
  }

  /** Reading a log checks its CRCs, so this also finds damage that has not been mended. */
  async checkReplicasAgree() {
    for (const { name, partitions } of this.site.image.topics.values()) {
      for (const [index, { replicas }] of partitions.entries()) {
        const key = `${name}-${index}`;
        const copies = replicas.map((id) => this.site.box(id).partition(name, index));
        const logs = copies.map(({ log }) => log);
        await this.site.world.until(`${key} to settle`, () => logs.every((log) => log.endOffset === logs[0].endOffset));
        await this.site.world.until(
          `${key} to be stable`,
          () => logs.every((log) => log.stableOffset === log.endOffset),
        );
        for (const log of logs) await checkAbortsAreKnown(key, log);
        if (!copies[0].config["cleanup.policy"].includes("compact")) {
          for (const [a, b] of logs.flatMap((a, i) => logs.slice(i + 1).map((b) => [a, b]))) {
            const start = Math.max(a.startOffset, b.startOffset);
            const [ours, theirs] = await Promise.all([bytesOf(a, start), bytesOf(b, start)]);
            assert(Buffer.compare(ours, theirs) === 0, `Replicas of ${key} differ`);
          }
          continue;
        }
        const stored = await Promise.all(
          logs.map(async (log) => committedRecordsOf(await bytesOf(log, log.startOffset))),
        );
        for (const [i, records] of stored.entries()) {
          if (this.#values.has(key)) this.checkCompacted(key, records, `on node ${replicas[i]}`);
          assert.deepEqual(tableOf(records), tableOf(stored[0]), `Replicas of ${key} differ`);
        }
      }
    }
  }

  get isOff() {
    return this.#taps.disposed;
  }

  [Symbol.dispose]() {
    this.#taps.dispose();
  }

  #inspectLeader(partition, nodeId) {
    const { name, state, highWatermark, leaderEpoch } = partition;
    const history = this.#historyOf(partition);
    const rival = history.leaders[leaderEpoch] ??= nodeId;
    if (rival !== nodeId) assert.fail(`Two nodes have led epoch ${leaderEpoch} of ${name}`);
    if (!state.isr.includes(nodeId)) assert.fail(`Node ${nodeId} leads ${name} from outside the ISR`);
    if (highWatermark > 0 && !this.#firstCommitLine.has(name)) {
      this.#firstCommitLine.set(name, this.site.world.lines.length);
    }
    if (highWatermark < history.committedOffset) return;
    history.committedOffset = highWatermark;
    history.partitionEpoch = state.partitionEpoch;
  }

  #inspectReplica(partition, nodeId) {
    const { name, state, log } = partition;
    const history = this.#historyOf(partition);
    const { committedOffset, partitionEpoch, restored } = history;
    // A leader can commit and fail between two inspections, and then only its followers know.
    history.heardOffset = Math.max(history.heardOffset, committedOffset, partition.highWatermark);
    // A restored node may keep its seat until it has caught up, but only in doubt, or as a leader that is found out.
    if (log.durableOffset >= history.heardOffset) restored.delete(nodeId);
    if (restored.has(nodeId) && (state.doubted?.[nodeId] || state.leader === nodeId)) return;
    // A node whose metadata lags may only believe itself a member.
    if (log.endOffset >= committedOffset || !state.isr.includes(nodeId) || state.partitionEpoch < partitionEpoch) {
      return;
    }
    assert.fail(`Node ${nodeId} is in the ISR of ${name} without all that was committed`);
  }

  #historyOf({ id: { topicId, index } }) {
    const partitions = this.#histories.get(topicId) ?? this.#histories.set(topicId, []).get(topicId);
    return partitions[index] ??= {
      leaders: [],
      committedOffset: 0,
      heardOffset: 0,
      partitionEpoch: 0,
      restored: new Set(),
    };
  }

  #compareEntries(raft) {
    const { log, commitOffset } = raft;
    if (this.#compared.get(raft) === commitOffset) return;
    const start = Math.max(this.#compared.get(raft) ?? 0, log.snapshot.offset);
    for (const [i, entry] of log.slice(start, commitOffset).entries()) {
      const text = JSON.stringify(entry);
      assert.equal(text, this.#entries.get(start + i) ?? text, `Two metadata entries were committed at ${start + i}`);
      this.#entries.set(start + i, text);
    }
    this.#compared.set(raft, commitOffset);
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
    const onMessage = (from, to, { kind, term, isTrial: isPreVote, isGranted }) => {
      if (kind === "append") this.#claim(`term ${term} of the metadata`, from);
      if (isPreVote || !(kind === "askVote" || isGranted)) return;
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
    const onSend = (box, link, method, message) => {
      if (method === "raft") guarded(() => onMessage(box.directoryId, link.peer.directoryId, message));
    };
    const { site } = this;
    site.sendListeners.add(onSend);
    site.onRaftStart = ({ directoryId, raft }) => guarded(() => onStart(directoryId, raft));
    this.#taps.defer(() => {
      site.sendListeners.delete(onSend);
      site.onRaftStart = undefined;
    });
  }
}

/** Any replica may lead next, and must then hide the same records. */
async function checkAbortsAreKnown(partition, log) {
  const judged = await Array.fromAsync(judgeBatches(log, log.startOffset, log.endOffset));
  if (!judged.some(({ header }) => header.transactional)) return;
  const shown = judged.filter(({ header, isAborted }) => !header.control && !isAborted).flatMap(({ batch }) =>
    recordsOf(batch)
  );
  const committed = committedRecordsOf(concat(judged.map(({ batch }) => batch)));
  assert.deepEqual(shown, committed, `A replica of ${partition} is wrong about what was aborted`);
}

async function bytesOf(log, offset) {
  return concat(await Array.fromAsync(log.batches(offset, log.endOffset)));
}

/** The offset of each live key's last record. */
export function tableOf(records) {
  const last = new Map(records.map((record) => [record.key, record]));
  return new Map(last.values().filter(({ value }) => value !== null).map(({ key, offset }) => [key, offset]));
}
