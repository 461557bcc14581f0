/**
 * Where the parts of a node tell of problems. Conditions are only asked for. A loss goes to this node's disk first, which
 * needs no controller, and from there into the metadata log, where it stays until it is acknowledged.
 */
import { Cleanup } from "../../host/async.ts";
import { ClosedError, type Host } from "../../host/mod.ts";
import type { DataDirectory } from "../../storage/data_directory.ts";
import { lossOf } from "../base/losses.ts";
import type { LossBatch, LossReport, Problem, ProblemSink } from "../base/problem.ts";
import { LossOutbox } from "./loss_outbox.ts";

export class Problems implements ProblemSink, AsyncDisposable {
  readonly #sources = new Set<() => readonly Problem[]>();
  readonly #closing = new AbortController();
  #outbox?: LossOutbox;

  constructor(private readonly host: Host) {}

  /** Losses can be reported from here on, and conditions even before. */
  async open(directory: DataDirectory): Promise<void> {
    this.#outbox = await LossOutbox.open(directory, this.#closing.signal);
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
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#closing.abort(new ClosedError("The node is stopping"));
    await this.#outbox?.idle();
  }
}
