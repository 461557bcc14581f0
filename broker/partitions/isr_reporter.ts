import { Alarm } from "../../host/async.ts";
import type { Clock } from "../../host/mod.ts";
import { ignoreRefusal } from "../../protocol/errors.ts";
import type { Metadata } from "../cluster/metadata.ts";
import type { Partition } from "./partition.ts";

const RETRY_MS = 200;

/** Sends this node's ISR proposals to the controller in one command, and repeats each until its partition epoch moves. */
export class IsrReporter implements Disposable {
  readonly #alarm: Alarm;
  readonly #proposing = new Set<Partition>();
  #isSending = false;

  constructor(clock: Clock, private readonly metadata: Metadata) {
    this.#alarm = new Alarm(clock, () => this.#send());
  }

  readonly add = (partition: Partition): void => {
    this.#proposing.add(partition);
    this.#alarm.ringWithin(0);
  };

  [Symbol.dispose](): void {
    this.#alarm[Symbol.dispose]();
  }

  async #send(): Promise<void> {
    if (this.#isSending) return;
    for (const partition of this.#proposing) if (!partition.isrProposal) this.#proposing.delete(partition);
    const changes = Array.from(this.#proposing, ({ id: { topicId, index }, isrProposal }) => (
      { topicId, index, ...isrProposal! }
    ));
    if (changes.length === 0) return;
    this.#isSending = true;
    const isDone = await this.metadata.submit({ kind: "alterIsr", changes }).then(() => true, ignoreRefusal);
    this.#isSending = false;
    this.#alarm.ringWithin(isDone ? 0 : RETRY_MS);
  }
}
