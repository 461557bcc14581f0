import { Serial } from "../../host/async.ts";
import { Backoff, retry } from "../../host/retry.ts";
import { isShortage } from "../../storage/context.ts";
import { type DataDirectory, randomId } from "../../storage/data_directory.ts";
import { PreallocatedFile } from "../../storage/preallocated_file.ts";
import { MAX_LOSSES_BYTES, mergeLosses } from "./losses.ts";
import type { Loss, LossBatch } from "./problem.ts";

const LOSSES_FILE = "losses";
const RETRY_MS = 1000;
/** Room for the sent and the unsent list, and the JSON around them. */
const FILE_COPY_BYTES = 2 * (MAX_LOSSES_BYTES + 1024);

interface Contents {
  /** May have reached the controller, which knows it by its id, and so must not change any more. */
  readonly sent?: LossBatch;
  readonly unsent?: LossBatch;
}

/** The losses that this node has found, on its own disk until the metadata log has them. */
export class LossOutbox {
  readonly #writes = new Serial();
  #saved: Contents;

  private constructor(
    private readonly directory: DataDirectory,
    private readonly file: PreallocatedFile<Contents>,
    private contents: Contents,
    private readonly signal: AbortSignal,
  ) {
    this.#saved = contents;
  }

  /** `signal` ends the wait for a disk that takes no writes. */
  static async open(directory: DataDirectory, signal: AbortSignal): Promise<LossOutbox> {
    const file = new PreallocatedFile<Contents>(directory, LOSSES_FILE, FILE_COPY_BYTES);
    return new LossOutbox(directory, file, await file.open() ?? {}, signal);
  }

  get batches(): LossBatch[] {
    return [this.contents.sent, this.contents.unsent].filter((batch) => batch !== undefined);
  }

  add(loss: Loss): Promise<void> {
    const { id, losses } = this.contents.unsent ?? { id: randomId(this.directory.host), losses: [] };
    return this.#save({ ...this.contents, unsent: { id, losses: mergeLosses([...losses, loss]) } });
  }

  /** The batch to send, which stays the same, over restarts too, until it is `delivered`. */
  async next(): Promise<LossBatch | undefined> {
    const { sent, unsent } = this.contents;
    await this.#save(sent || !unsent ? this.contents : { sent: unsent });
    return sent ?? unsent;
  }

  delivered(): Promise<void> {
    return this.#save({ unsent: this.contents.unsent });
  }

  idle(): Promise<void> {
    return this.#writes.idle();
  }

  /** Changes that come during one write share the next. */
  #save(contents: Contents): Promise<void> {
    this.contents = contents;
    return this.#writes.run(async () => {
      const wanted = this.contents;
      if (this.#saved === wanted) return;
      const { directory, signal } = this;
      const policy = { backoff: new Backoff(RETRY_MS), signal, isRetriable: isShortage };
      try {
        await retry(directory.host.clock, policy, () => this.#write(wanted));
      } catch (error) {
        throw isShortage(error) ? signal.reason : error; // Only the signal ends the wait for room.
      }
    });
  }

  async #write(contents: Contents): Promise<void> {
    this.signal.throwIfAborted();
    try {
      await this.file.write(contents);
      this.#saved = contents;
    } catch (error) {
      // A copy-on-write file system needs room even to overwrite, and reporting the fault releases the disk's reserve.
      this.directory.reportFault(error);
      throw error;
    }
  }
}
