/** Scripts that read in a group through any node. They must miss nothing, and get nothing again that they have committed. */
import { HttpCode } from "../../../broker/http/errors.ts";
import { GroupProgress } from "./group_progress.ts";
import { bodyOf, HttpCaller } from "./http_caller.ts";

class HttpReader extends HttpCaller {
  constructor(workload, topic) {
    super(workload.site);
    this.progress = new GroupProgress(workload, new.target.name, topic);
  }

  /** Checks the records that `read` resolves with, and notes in `positions` what follows them. */
  async receive(positions, read) {
    const { progress } = this;
    const committed = progress.committed.slice();
    for (const record of await read()) {
      progress.checkNotRepeated(record.partition, record.offset, committed[record.partition]);
      progress.deliver(record);
      positions.set(record.partition, record.offset + 1);
    }
  }

  noteCommitted(positions) {
    const { committed } = this.progress;
    for (const [partition, offset] of positions) committed[partition] = Math.max(committed[partition], offset);
  }

  pause() {
    return this.world.sleep(this.random.between(0, 1500));
  }
}

/** Two that share the work by lease. Each reads a page or more, and then commits its cursor or dies. */
export class CursorReaders extends HttpReader {
  run() {
    return Promise.all([this.#read(), this.#read()]);
  }

  async #read() {
    const { random, progress, progress: { topic, groupId } } = this;
    while (progress.hasWorkLeft) {
      const positions = new Map();
      let cursor;
      do {
        await this.receive(positions, async () => {
          const query = `group=${groupId}&format=text&lease=2000&timeout=500&limit=${random.pick([5, 500])}`;
          const page = await this.get(`/topics/${topic}/records?${query}${cursor ? `&cursor=${cursor}` : ""}`);
          cursor = page.cursor;
          return page.records;
        });
        await this.pause();
      } while (random.chance(0.3));
      if (positions.size === 0 || random.chance(0.1)) continue;
      await this.post(`/groups/${groupId}/commit?cursor=${cursor}`);
      this.noteCommitted(positions);
    }
  }
}

/** How the scripts of each proxy create an instance, and what they send to commit. */
const DIALECTS = [
  { settings: { "auto.commit.enable": false }, commit: (next) => ({ offsets: next.map(lastRead) }) },
  { settings: { "auto.commit.enable": false }, commit: (next) => ({ partitions: next }) },
  { settings: { "enable.auto.commit": false }, commit: (next) => ({ offsets: next }) },
];

const lastRead = (position) => ({ ...position, offset: position.offset - 1 });

class ConsumerInstance extends HttpReader {
  base = `/consumers/${this.progress.groupId}/instances/one`;

  async create(settings) {
    const instance = { "name": "one", "format": "text", "auto.offset.reset": "earliest", ...settings };
    await this.post(`/consumers/${this.progress.groupId}`, instance, HttpCode.NameTaken);
    await this.subscribe();
  }

  subscribe() {
    return this.post(`${this.base}/subscription`, { topics: [this.progress.topic] });
  }

  /** The instance may have moved past the records of a lost reply, so `goBack` is called after one. */
  poll(goBack) {
    return this.retry(async () => {
      const reply = await this.request(
        `${this.base}/records?timeout=500&max_bytes=${this.random.pick([500, 100_000])}`,
      );
      if (!reply) await goBack();
      return bodyOf(reply);
    });
  }

  offsetsOf(positions) {
    return Array.from(positions, ([partition, offset]) => ({ topic: this.progress.topic, partition, offset }));
  }
}

export class CommittingInstance extends ConsumerInstance {
  async run() {
    const { settings, commit } = this.random.pick(DIALECTS);
    await this.create(settings);
    const positions = new Map();
    while (this.progress.hasWorkLeft) {
      await this.receive(positions, () => this.poll(() => this.subscribe()));
      await this.pause();
      if (positions.size === 0 || this.random.chance(0.3)) continue;
      await this.post(`${this.base}/offsets`, commit(this.offsetsOf(positions)));
      this.noteCommitted(positions);
      positions.clear();
    }
  }
}

export class AutoCommittingInstance extends ConsumerInstance {
  async run() {
    const { progress, base } = this;
    await this.create({ "auto.commit.enable": true });
    const goBack = () => this.post(`${base}/positions`, { offsets: this.offsetsOf(progress.delivered.entries()) });
    while (progress.hasWorkLeft) {
      for (const record of await this.poll(goBack)) progress.deliver(record);
      await this.pause();
      if (this.random.chance(0.5)) continue;
      for (const { partition, offset } of (await this.get(`${base}/offsets`)).offsets) {
        progress.checkNotSkipped(partition, offset);
        progress.committed[partition] = offset;
      }
    }
  }
}
