/**
 * Where the parts of a node report problems. Conditions are polled, never stored. A loss goes to this node's disk first, which
 * needs no controller, and from there into the metadata log, where it stays until it is acknowledged.
 */
import { Cleanup, Serial, sleep } from "../../host/async.ts";
import { logBug } from "../../host/log_bug.ts";
import { ClosedError, type Host } from "../../host/mod.ts";
import { Backoff, retry } from "../../host/retry.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import { isBug } from "./is_bug.ts";
import { lossOf } from "./losses.ts";
import type { Loss, LossBatch, LossKind, LossReport, Problem, ProblemSink } from "./problem.ts";
import { LossOutbox } from "./loss_outbox.ts";

/** However fast losses come, the metadata log hears of them no more often than this. */
const DELIVERY_INTERVAL_MS = 1000;

/** The cluster's list of losses, as one node reaches it. Its methods throw a `KafkaError`. */
export interface LossLog {
  /** The losses that nobody has acknowledged. */
  readonly open: readonly Loss[];
  /** Throws while some node runs a release that keeps no such list. */
  requireSupport(): void;
  append(batch: LossBatch): Promise<unknown>;
  acknowledge(ids: readonly string[]): Promise<unknown>;
}

export class Problems implements ProblemSink, AsyncDisposable {
  readonly #sources = new Set<() => readonly Problem[]>();
  readonly #deliveries = new Serial();
  readonly #closing = new AbortController();
  #outbox?: LossOutbox;
  #lossLog?: LossLog;
  #isDelivering = false;

  constructor(private readonly host: Host) {}

  /** Losses can be reported from here on, and conditions even before. */
  async open(directory: DataDirectory): Promise<void> {
    this.#outbox = await LossOutbox.open(directory, this.#closing.signal);
  }

  /** Starts sending losses to the metadata log. Call it once the node has registered. */
  deliverTo(lossLog: LossLog): void {
    this.#lossLog = lossLog;
    this.#keepDelivering();
  }

  /** The conditions that hold on this node now. */
  get conditions(): Problem[] {
    return [...this.#sources].flatMap((source) => source());
  }

  /** The losses that this node has found, and the metadata log may not have yet. */
  get undelivered(): LossBatch[] {
    return this.#outbox?.batches ?? [];
  }

  watch(conditions: () => readonly Problem[]): Disposable {
    this.#sources.add(conditions);
    return new Cleanup(() => this.#sources.delete(conditions));
  }

  /** Logs nothing. Rejects if the data directory has failed, or with a `ClosedError` if the node stops first. */
  async reportLoss(report: LossReport): Promise<void> {
    await this.#outbox!.add(lossOf(report, this.host.random, this.host.clock.wallMs()));
    this.#keepDelivering();
  }

  /** Ends the losses that still have these ids, and returns those ids. Throws a `KafkaError`. */
  async acknowledge(ids: readonly string[]): Promise<string[]> {
    const lossLog = this.#lossLog!;
    await this.deliver();
    const known = lossLog.open.map(({ id }) => id).filter((id) => ids.includes(id));
    await lossLog.acknowledge(ids);
    return known.filter((id) => !lossLog.open.some((loss) => loss.id === id));
  }

  /**
   * Ends the losses of one kind, once `remedy` has made them good. One that grows in the meantime stays. Throws a
   * `KafkaError`.
   */
  async clearLosses(kind: LossKind, remedy?: () => Promise<unknown>): Promise<void> {
    await this.deliver();
    const seen = this.#lossLog!.open.filter((loss) => loss.kind === kind);
    await remedy?.();
    if (seen.length > 0) await this.acknowledge(seen.map(({ id }) => id));
  }

  /** Delivers all that has been reported so far. Throws a `KafkaError`. */
  deliver(): Promise<void> {
    const lossLog = this.#lossLog!;
    return this.#deliveries.run(async () => {
      lossLog.requireSupport();
      for (let count = this.undelivered.length; count > 0; count--) {
        await lossLog.append((await this.#outbox!.next())!);
        await this.#outbox!.delivered();
      }
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#closing.abort(new ClosedError("The node is stopping"));
    await this.#outbox?.idle();
  }

  async #keepDelivering(): Promise<void> {
    if (this.#isDelivering || !this.#lossLog) return;
    this.#isDelivering = true;
    const { signal } = this.#closing;
    const { clock, logger } = this.host;
    // The disk and the controller each report their own faults, so those are retried without a log line.
    const policy = {
      backoff: new Backoff(DELIVERY_INTERVAL_MS),
      signal,
      isRetriable: (error: unknown) => !isBug(error),
    };
    while (this.undelivered.length > 0 && !signal.aborted) {
      await retry(clock, policy, async () => {
        if (!signal.aborted) await this.deliver();
      }).catch((error) => {
        if (isBug(error)) logBug(logger, "Delivering losses", error);
      });
      await sleep(clock, DELIVERY_INTERVAL_MS, signal);
    }
    this.#isDelivering = false;
  }
}
