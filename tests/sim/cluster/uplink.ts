/** A remote broker across a link that comes and goes, and the check that it ends up with exactly what the site committed. */
import assert from "node:assert/strict";
import { uplinkStatus } from "../../../broker/uplink/status.ts";
import { KafkaError } from "../../../protocol/errors.ts";
import { endTxnApi } from "../../../protocol/messages/end_txn.ts";
import { concat } from "../../../protocol/writer.ts";
import { committedRecordsOf } from "../../support/transactions.ts";
import { contentOf } from "./checker.ts";

export const REMOTE_IP = "10.9.0.1";

export function uplinkSettings(topics) {
  return { "uplink.bootstrap.servers": `${REMOTE_IP}:9092`, "uplink.topics": topics };
}

/** What a `read_committed` reader of a simulated broker's partition would get. */
export async function committedAt(box, topic, index = 0) {
  const { log } = box.partition(topic, index) ?? {};
  return log ? committedRecordsOf(concat(await Array.fromAsync(log.batches(log.startOffset, log.endOffset)))) : [];
}

/** Returns the status once nothing waits, and the remote has marked the last transaction. */
export async function untilForwarded(site, timeoutMs = 120_000) {
  let status;
  await site.world.until("the backlog to drain", async () => {
    await site.sleep(100);
    const { services } = site.running.find(({ services }) => services) ?? {};
    status = services && await uplinkStatus(services).catch((error) => assert(error instanceof KafkaError, error));
    return status?.backlog === 0 && status.state === "forwarding";
  }, timeoutMs).catch((error) => Promise.reject(new Error(`${error.message}: ${JSON.stringify(status)}`)));
  await site.sleep(1000);
  return status;
}

export class Remote {
  /** Without the cleaner, it keeps what the site's compaction must not have taken first. */
  constructor(site, settings = { "log.cleaner.enable": false }) {
    this.site = site;
    this.box = site.addOutsider("remote", REMOTE_IP, settings);
    this.box.start();
  }

  async failWhile(isRunning) {
    const { box, site: { world, world: { random } } } = this;
    while (await world.sleep(random.between(0, 8000)), isRunning()) {
      const outage = () => world.sleep(random.between(0, random.pick([200, 8000])));
      if (random.chance(0.5)) {
        world.note("the link to the remote is cut");
        await outage().then(world.lan.isolate(box.machine));
        continue;
      }
      if (random.chance(0.5)) await this.#untilCommitting();
      await random.pick([() => box.kill(), () => box.cutPower(), () => box.stop()])();
      await outage();
      await box.start();
    }
  }

  /** Only a deletion by request may take a record before it is forwarded. Returns how many of each partition it took. */
  async check(partitions, writtenTo, deletions) {
    await untilForwarded(this.site, 300_000);
    const losses = [];
    for (const { name, index } of partitions) {
      const key = `${name}-${index}`;
      const arrived = (await committedAt(this.box, name, index)).map(contentOf);
      const wasAwaited = ({ offset, content }) =>
        offset >= (deletions.get(key)?.asked ?? 0) || arrived.includes(content);
      assert.deepEqual(
        arrived,
        writtenTo(key).filter(wasAwaited).map(({ content }) => content),
        `The remote's ${key} is wrong`,
      );
      losses.push({ topic: name, lostCount: writtenTo(key).length - arrived.length });
    }
    return losses;
  }

  /** A failure at this moment leaves the sender unsure whether its records have arrived, and chance seldom hits it. */
  async #untilCommitting() {
    const { world, world: { lan, random } } = this.site;
    const { promise, resolve } = Promise.withResolvers();
    // A request's API key follows its length.
    lan.tap = (packet, { remoteAddress }) =>
      remoteAddress.host === REMOTE_IP && packet[5] === endTxnApi.key && resolve();
    await Promise.race([promise, world.sleep(2000)]);
    lan.tap = undefined;
    await world.sleep(random.between(0, 3));
  }
}
