import assert from "node:assert/strict";
import { eventually } from "./broker.ts";
import { Member } from "./driver.ts";

/** Members that use `group.protocol=consumer`, and what their callbacks say that each has owned, and when. */
export class ConsumerGroup {
  #members = [];
  #cleanup = new AsyncDisposableStack();
  #broker;
  #subscription;

  constructor(broker, subscription) {
    this.#broker = broker;
    this.#subscription = subscription;
  }

  async add(client, options = {}) {
    const member = this.#cleanup.use(await Member.start(client, this.#broker));
    await member.subscribe({ ...this.#subscription, ...options });
    this.#members.push(member);
    return member;
  }

  /** Waits until the members hold equal shares of the partitions, and returns the shares. */
  async share(members, partitions) {
    const shares = await eventually(async () => {
      const shares = await Promise.all(members.map(ownedBy));
      assert.deepEqual(shares.flat().sort(), partitions);
      for (const share of shares) assert.equal(share.length, partitions.length / members.length);
      return shares;
    }, 60_000);
    await this.#assertNeverOwnedTwice();
    return shares;
  }

  [Symbol.asyncDispose]() {
    return this.#cleanup.disposeAsync();
  }

  async #assertNeverOwnedTwice() {
    const tenures = (await Promise.all(this.#members.map(tenuresOf))).flat().sort((a, b) => a.fromMs - b.fromMs);
    const latest = new Map();
    for (const tenure of tenures) {
      const previous = latest.get(tenure.partition);
      assert(!previous || previous.untilMs <= tenure.fromMs, `Owned twice: ${JSON.stringify([previous, tenure])}`);
      latest.set(tenure.partition, tenure);
    }
  }
}

/** Each stretch of time for which the member has owned a partition. No test gives it cause to lose one. */
export async function tenuresOf(member) {
  const tenures = [];
  for (const { kind, timeMs, partitions } of await member.call("listCallbacks")) {
    for (const partition of partitions) {
      assert.notEqual(kind, "lost", `A member was fenced, and lost ${partition}`);
      if (kind === "assigned") tenures.push({ partition, fromMs: timeMs, untilMs: Infinity });
      else tenures.findLast((tenure) => tenure.partition === partition).untilMs = timeMs;
    }
  }
  return tenures;
}

async function ownedBy(member) {
  const current = (await tenuresOf(member)).filter(({ untilMs }) => untilMs === Infinity);
  return current.map(({ partition }) => partition).sort();
}
