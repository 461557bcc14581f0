/** Where a backup goes. */
import { dirname } from "node:path";
import { messageOf, StartupError } from "../../host/mod.ts";
import { EXIT_CODE_FOR_INTERRUPT, onStopSignal } from "../interrupt.ts";
import { syncOut, writeAll } from "../stdout.ts";

/** The disk works while the rest arrives, and the page cache holds little that is unwritten. */
const SYNC_STEP_BYTES = 32 * 1024 * 1024;

export interface Output extends AsyncDisposable {
  write(bytes: Uint8Array): void | Promise<void>;
  /** Makes it durable under its name. Without this, disposal leaves no file. */
  keep(): void | Promise<void>;
}

export function openOutput(file: string): Output {
  if (file !== "-") return new DraftFile(file);
  if (Deno.stdout.isTerminal()) {
    throw new StartupError("Cannot write a backup to a terminal; name a file, or redirect the output");
  }
  return { write: writeAll, keep: syncOut, [Symbol.asyncDispose]: () => Promise.resolve() };
}

class DraftFile implements Output {
  readonly #path: string;
  readonly #draftPath: string;
  readonly #file: Deno.FsFile;
  #unsyncedBytes = 0;
  #syncing = Promise.resolve();

  constructor(private readonly name: string) {
    try {
      this.#path = targetOf(name);
      this.#draftPath = `${this.#path}.${crypto.randomUUID().slice(0, 8)}.partial`;
      onStopSignal(() => {
        this.#removeDraft();
        Deno.exit(EXIT_CODE_FOR_INTERRUPT);
      });
      this.#file = Deno.openSync(this.#draftPath, { write: true, createNew: true, mode: 0o600 });
    } catch (cause) {
      throw this.#failure(cause);
    }
  }

  async write(bytes: Uint8Array): Promise<void> {
    try {
      for (let at = 0; at < bytes.length;) at += this.#file.writeSync(bytes.subarray(at));
      if ((this.#unsyncedBytes += bytes.length) < SYNC_STEP_BYTES) return;
      this.#unsyncedBytes = 0;
      await this.#syncing;
      (this.#syncing = syncPath(this.#draftPath)).catch(() => {}); // It is awaited later.
    } catch (cause) {
      throw this.#failure(cause);
    }
  }

  async keep(): Promise<void> {
    try {
      await this.#syncing;
      await this.#file.sync();
      await Deno.rename(this.#draftPath, this.#path);
      await syncPath(dirname(this.#path));
    } catch (cause) {
      throw this.#failure(cause);
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#syncing.catch(() => {});
    this.#file.close();
    this.#removeDraft();
  }

  #removeDraft(): void {
    try {
      Deno.removeSync(this.#draftPath);
    } catch {
      // It has been renamed, or its disk is gone.
    }
  }

  #failure(cause: unknown): StartupError {
    return new StartupError(`Cannot write ${this.name}: ${messageOf(cause)}`, { cause });
  }
}

/** A rename would replace a link or a device, instead of writing through it. */
function targetOf(name: string): string {
  try {
    if (Deno.statSync(name).isFile) return Deno.realPathSync(name);
  } catch (error) {
    if (error instanceof Deno.errors.NotFound) return name;
    throw error;
  }
  throw new Error("it is not a regular file; name one, or pass - and redirect the output");
}

/** Through a handle of its own, since Deno refuses a write to one that is being synced. */
async function syncPath(path: string): Promise<void> {
  using file = await Deno.open(path);
  await file.sync();
}
