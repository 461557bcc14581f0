/**
 * Where the parts of a node tell of problems. Conditions are only asked for. A loss goes to this node's disk first, which
 * needs no controller, and from there into the metadata log, where it stays until it is acknowledged.
 */
import { Cleanup, Serial, sleep } from "../../host/async.ts";
import { ClosedError, type Host } from "../../host/mod.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import { lossOf } from "./losses.ts";
import type { LossBatch, LossKind, LossReport, Problem, ProblemSink } from "./problem.ts";
import type { Metadata } from "../cluster/metadata.ts";
import { LossOutbox } from "./loss_outbox.ts";
import { requireVersion } from "../metadata/image.ts";

/** However fast losses come, the metadata log hears of them no more often than this. */
const DELIVERY_INTERVAL_MS = 1000;

export class Problems implements ProblemSink, AsyncDisposable {
  readonly #sources = new Set<() => readonly Problem[]>();
  readonly #deliveries = new Serial();
  readonly #closing = new AbortController();
  #outbox?: LossOutbox;
  #cluster?: { readonly metadata: Metadata; readonly nodeId: number };
  #isDelivering = false;

  constructor(private readonly host: Host) {}

  /** Losses can be reported from here on, and conditions even before. */
  async open(directory: DataDirectory): Promise<void> {
    this.#outbox = await LossOutbox.open(directory, this.#closing.signal);
  }

  /** For a node that has registered. */
  deliverTo(metadata: Metadata, nodeId: number): void {
    this.#cluster = { metadata, nodeId };
    this.#keepDelivering();
  }

  /** This node's, now. */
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
    const { metadata } = this.#cluster!;
    await this.deliver();
    const known = metadata.image.losses.open.map(({ id }) => id).filter((id) => ids.includes(id));
    await metadata.submit({ kind: "acknowledgeLosses", ids });
    return known.filter((id) => !metadata.image.losses.open.some((loss) => loss.id === id));
  }

  /**
   * Ends the losses of one kind, once `remedy` has made them good. One that grows in the meantime stays. Throws a
   * `KafkaError`.
   */
  async clearLosses(kind: LossKind, remedy?: () => Promise<unknown>): Promise<void> {
    await this.deliver();
    const seen = this.#cluster!.metadata.image.losses.open.filter((loss) => loss.kind === kind);
    await remedy?.();
    if (seen.length > 0) await this.acknowledge(seen.map(({ id }) => id));
  }

  /** Delivers all that has been reported so far. Throws a `KafkaError`. */
  deliver(): Promise<void> {
    const { metadata, nodeId } = this.#cluster!;
    return this.#deliveries.run(async () => {
      requireVersion(metadata.image, 2, "Acknowledging a loss");
      for (let count = this.undelivered.length; count > 0; count--) {
        await metadata.submit({ kind: "reportLosses", nodeId, batch: (await this.#outbox!.next())! });
        await this.#outbox!.delivered();
      }
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#closing.abort(new ClosedError("The node is stopping"));
    await this.#outbox?.idle();
  }

  async #keepDelivering(): Promise<void> {
    if (this.#isDelivering || !this.#cluster) return;
    this.#isDelivering = true;
    const { signal } = this.#closing;
    while (this.undelivered.length > 0 && !signal.aborted) {
      // The losses stay in the outbox whatever fails, and the disk and the controller each tell of their own trouble.
      await this.deliver().catch(() => {});
      await sleep(this.host.clock, DELIVERY_INTERVAL_MS, signal);
    }
    this.#isDelivering = false;
  }
}
