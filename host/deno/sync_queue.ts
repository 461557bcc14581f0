import { Semaphore } from "../async.ts";
import { errnoOf, SyncError } from "../mod.ts";

/** Deno's pool has 32 threads; the rest stay free for reads and `sendfile`. */
const MAX_CONCURRENT_SYNCS = 24;
const DESCRIPTOR_WAIT_MS = 50;

/** Bounds how many threads and descriptors go to syncing at once. */
export class SyncQueue {
  readonly #semaphore = new Semaphore(MAX_CONCURRENT_SYNCS);

  run(path: string, sync: () => Promise<void>): Promise<void> {
    return this.#semaphore.run(async () => {
      while (true) {
        try {
          return await sync();
        } catch (error) {
          if (!isOutOfDescriptors(error)) throw new SyncError(path, error);
        }
        // The kernel was never asked to sync, so this is not the retry of a failed one.
        await new Promise((resolve) => setTimeout(resolve, DESCRIPTOR_WAIT_MS));
      }
    });
  }
}

function isOutOfDescriptors(error: unknown): boolean {
  return errnoOf(error) === "EMFILE" || errnoOf(error) === "ENFILE";
}
