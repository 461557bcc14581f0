/** Takes backups from any node while the faults go on, and afterwards restores them and checks what they serve. */
import assert from "node:assert/strict";
import { AbandonedArchive } from "../../../broker/backup/archive.ts";
import { Image } from "../../../broker/metadata/image.ts";
import { offsetCommitApi } from "../../../protocol/messages/offset_commit.ts";
import { committedOn, readerOf, Refused, startRestored, takeBackup } from "../../support/backup.ts";
import { fetchStableOffset } from "../../support/transactions.ts";
import { Caller, expectSuccess } from "./caller.ts";
import { contentOf, tableOf } from "./checker.ts";

/** It commits the end of this partition as soon as that is known, and so is the first that a bad cut puts ahead. */
const GROUP = "auditor";
const TOPIC = "orders";
const RESTORED_COUNT = 3;

export class Backups extends Caller {
  #taken = [];

  constructor(site, { workload, checker, transactions, partitions }) {
    super(site);
    Object.assign(this, { workload, checker, transactions, partitions });
  }

  run() {
    return Promise.all([this.#keepTaking(), this.#keepCommitting()]);
  }

  /** Call once the checker knows every record. Returns how many were taken under faults. */
  async check() {
    const underFaults = this.#taken.splice(0);
    await this.#take(this.site.controller);
    assert.equal(this.#taken.length, 1, "A healthy site gave no backup");
    const chosen = underFaults.map((it) => [this.random.fraction(), it]).sort(([a], [b]) => a - b);
    for (const backup of [...chosen.slice(0, RESTORED_COUNT).map(([, it]) => it), ...this.#taken]) {
      const box = await startRestored(this.site, backup.bytes);
      await this.world.sleep(1000);
      await this.#checkRestored(box, backup).catch((cause) => {
        throw new Error(`In the backup of ${Math.round(backup.beganMs)} ms: ${cause.message}`, { cause });
      });
      await box.stop();
    }
    return underFaults.length;
  }

  async #keepTaking() {
    while (this.workload.isRunning) {
      await this.world.sleep(this.random.between(0, 2000));
      const box = this.random.pick(this.site.boxes);
      if (box.services) await this.#take(box);
    }
  }

  async #take({ machine, process }) {
    const before = {
      beganMs: this.world.nowMs,
      ends: this.partitions.map(({ name, index }) => this.checker.endOf(`${name}-${index}`)),
      committed: this.transactions.visible(),
    };
    const pauseMs = this.random.pick([0, 0, 30, 200]);
    let isOver = false;
    const attempt = (async () => {
      const bytes = await takeBackup(machine, () => pauseMs > 0 && this.world.sleep(pauseMs));
      for (const archive = readerOf(bytes); await archive.next(););
      this.#taken.push({ ...before, bytes });
    })().catch((error) => {
      // A node that stops cuts the stream off with a plain string.
      assert(error instanceof Refused || error instanceof AbandonedArchive || typeof error === "string", error);
    }).finally(() => isOver = true);
    const ended = this.world.until("the backup to end", () => isOver || !process.isAlive, 300_000);
    await Promise.race([attempt, ended]);
  }

  async #keepCommitting() {
    while (await this.workload.mayWrite()) {
      const partitions = [{ partitionIndex: 0, committedOffset: this.checker.endOf(`${TOPIC}-0`) }];
      await this.persist(() => this.coordinatorOf(GROUP), async (client) => {
        const response = await client.call(
          offsetCommitApi,
          { groupId: GROUP, topics: [{ name: TOPIC, partitions }] },
          8,
        );
        expectSuccess(response.topics[0].partitions[0]);
      });
      await this.world.sleep(this.random.between(0, 100));
    }
  }

  async #checkRestored(box, { ends, committed }) {
    const image = Image.of(box.manifest.metadata);
    const rangeOf = (name, index) => box.manifest.partitions.find((it) => it.topic === name && it.index === index);
    for (const [at, { name, index, configs, isCompacted, mayLoseOldRecords }] of this.partitions.entries()) {
      const key = `${name}-${index}`;
      const { endOffset } = rangeOf(name, index);
      // The restored broker enforces retention.bytes, which the backup had held off.
      const { startOffset: keptOffset } = configs["retention.bytes"] > 0
        ? box.partition(name, index)
        : rangeOf(name, index);
      // The metadata may have a DeleteRecords that the leader had yet to hear of.
      const startOffset = Math.max(keptOffset, image.topics.get(name).partitions[index].startOffset ?? 0);
      assert(endOffset >= ends[at], `${key} ends at ${endOffset}, but ${ends[at]} had been reached`);
      assert(startOffset === 0 || mayLoseOldRecords, `The first records of ${key} are missing`);
      const records = await committedOn(box, name, index);
      const written = this.checker.writtenTo(key).filter(({ offset }) => startOffset <= offset && offset < endOffset);
      if (isCompacted) {
        const model = written.map(({ offset, content }) => {
          const [key, value] = content.split("=");
          return { offset, key, value: value || null };
        });
        assert.deepEqual(tableOf(records), tableOf(model), `The keys of ${key} are wrong`);
      } else {
        assert.equal(records.length, endOffset - startOffset, `${key} has holes`);
        for (const { offset, content } of written) assert.equal(contentOf(records[offset - startOffset]), content, key);
      }
    }
    using client = await box.connect();
    const offsetOf = async (groupId, topic) => {
      if (!rangeOf("__consumer_offsets", 0)) return -1;
      const { committedOffset } = await this.world.until("the groups to load", async () => {
        const found = await fetchStableOffset(client, groupId, topic);
        return !found.errorCode && found;
      });
      return committedOffset;
    };
    assert(await offsetOf(GROUP, TOPIC) <= rangeOf(TOPIC, 0).endOffset, "A group is ahead of its records");
    await this.transactions.checkCopy(committed, ({ name, index }) => committedOn(box, name, index), offsetOf);
  }
}
