import { stampBatch } from "../../../protocol/batch.ts";
import { DataDirectory } from "../../../storage/data_directory.ts";
import { LogStore } from "../../../storage/log_store.ts";
import { roundsToReplay } from "../../sim/journal.ts";
import { World } from "../../sim/world.ts";
import { batchOf, recordsOf } from "../../support/records.ts";

/** A data directory on a simulated machine, with a journal and a log for each of `names`. */
export class JournalRig {
  static async open({ seed = 1, names = ["a"], journalBytes = 1 << 20, segmentBytes = 1 << 20 } = {}) {
    const world = new World({ seed });
    const machine = world.addMachine("box");
    const rig = Object.assign(new JournalRig(), { world, machine, names, journalBytes, segmentBytes });
    await rig.reopen();
    return rig;
  }

  get drive() {
    return this.machine.drive;
  }

  get rounds() {
    return roundsToReplay(this.drive, "/data");
  }

  async reopen() {
    this.process = this.machine.spawn();
    this.directory = await DataDirectory.open(this.process.host, "/data");
    this.store = await LogStore.open(this.directory, ["/data"], this.journalBytes);
    this.directory.holdReserve(1 << 20);
    for (const name of this.names) await this.create(name);
  }

  async cutPowerAndReopen() {
    await this.world.sleep(0);
    this.machine.cutPower();
    await this.reopen();
  }

  async create(name) {
    const { log } = await this.store.ensure(name, 0, `id of ${name}`);
    log.configure({ ...log.settings, segmentBytes: this.segmentBytes });
  }

  stored(name = "a") {
    return this.store.all().find(({ topicName }) => topicName === name);
  }

  log(name = "a") {
    return this.stored(name).log;
  }

  append(value, name = "a") {
    const batch = batchOf([value]);
    stampBatch(batch, this.log(name).endOffset, 0);
    this.log(name).append(batch);
  }

  /** Returns the moment that the record may be acknowledged. */
  async write(value, name = "a") {
    const log = this.log(name);
    this.append(value, name);
    while (log.durableOffset < log.endOffset) await new Promise((resolve) => log.onDurable(resolve));
  }

  /** The first batch only has the ring made. */
  async begin() {
    await this.write("first");
    await this.world.sleep(200);
  }

  async values(name = "a") {
    const log = this.log(name);
    return (await Array.fromAsync(log.batches(log.startOffset, log.endOffset))).flatMap(recordsOf).map((it) =>
      it.value
    );
  }

  [Symbol.dispose]() {
    this.world[Symbol.dispose]();
  }
}
