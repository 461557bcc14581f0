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

export class ConsumerInstance extends HttpReader {
  async run() {
    const { random, progress, progress: { topic, groupId } } = this;
    const { settings, commit } = random.pick(DIALECTS);
    const base = `/consumers/${groupId}/instances/one`;
    const subscribe = () => this.post(`${base}/subscription`, { topics: [topic] });
    const instance = { "name": "one", "format": "text", "auto.offset.reset": "earliest", ...settings };
    await this.post(`/consumers/${groupId}`, instance, HttpCode.NameTaken);
    await subscribe();
    const positions = new Map();
    while (progress.hasWorkLeft) {
      await this.receive(positions, () =>
        this.retry(async () => {
          const reply = await this.request(`${base}/records?timeout=500&max_bytes=${random.pick([500, 100_000])}`);
          // The instance may have moved past records that were in a lost reply.
          if (!reply) await subscribe();
          return bodyOf(reply);
        }));
      await this.pause();
      if (positions.size === 0 || random.chance(0.3)) continue;
      const next = Array.from(positions, ([partition, offset]) => ({ topic, partition, offset }));
      await this.post(`${base}/offsets`, commit(next));
      this.noteCommitted(positions);
      positions.clear();
    }
  }
}
