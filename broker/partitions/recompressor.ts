/**
 * Recompresses the batches that would hold up other clients if that were done at once. It works in steps, with a turn of
 * the event loop before each. Long batches go one at a time, which bounds memory, and short ones do not wait for them.
 */
import { Serial, sleep } from "../../host/async.ts";
import type { MemoryShare } from "../../host/memory_share.ts";
import type { Clock } from "../../host/mod.ts";
import { readBatchHeader } from "../../protocol/batch.ts";
import { Codec, type Compression } from "../../protocol/compression/mod.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { isQuickToCompress, recompressInSteps } from "../../protocol/recompress.ts";
import type { BatchMemory } from "../../protocol/validate_batch.ts";
import { free } from "../../protocol/writer.ts";
import type { TopicConfig } from "../config/mod.ts";

/** While it has other work, Deno looks at its sockets only once in dozens of turns. So after this much work comes a real pause. */
const MAX_BUSY_MS = 10;
const PAUSE_MS = 1;

interface Job {
  /** Must stay as it is until the job has ended. */
  readonly batch: Uint8Array;
  /** Once decompressed. */
  readonly recordBytes: number;
  readonly compression: Compression;
  readonly maxBytes: number;
  readonly memory?: BatchMemory;
  /** Is called before each step, and throws if the batch is no longer wanted. */
  check(): void;
  /** Borrows the result, which is undefined if it would be over `maxBytes`. */
  use(recompressed: Uint8Array | undefined): void;
}

export class Recompressor {
  readonly #short = new Serial();
  readonly #long = new Serial();
  #busyMs = 0;
  #pause?: Promise<void>;

  constructor(private readonly clock: Clock, private readonly share: MemoryShare) {}

  run(job: Job): Promise<void> {
    return (isQuickToCompress(job.recordBytes, job.compression) ? this.#short : this.#long).run(() => this.#work(job));
  }

  async #work({ batch, recordBytes, compression, maxBytes, memory, check, use }: Job): Promise<void> {
    // Decompressing makes two copies for a moment, and the result takes the place of one.
    const heldBytes = readBatchHeader(batch).codec === Codec.None ? recordBytes : 2 * recordBytes;
    if (memory && heldBytes > memory.maxBatchBytes) {
      const message = `Recompressing the batch takes ${heldBytes} bytes; raise memory.max.bytes`;
      throw new KafkaError(ErrorCode.MessageTooLarge, message);
    }
    if (memory && heldBytes > memory.freeBatchBytes) throw memory.refuseForNow();
    const steps = recompressInSteps(batch, recordBytes, compression, maxBytes);
    let step: IteratorResult<void, Uint8Array | undefined> | undefined;
    this.share.take(heldBytes);
    try {
      do {
        await this.clock.nextTurn();
        await this.#pause;
        check();
        const startMs = this.clock.monotonicMs();
        step = steps.next();
        this.#account(this.clock.monotonicMs() - startMs);
      } while (!step.done);
      use(step.value);
    } finally {
      steps.return(undefined);
      if (step?.value) free(step.value);
      this.share.release(heldBytes);
    }
  }

  #account(workMs: number): void {
    if ((this.#busyMs += workMs) < MAX_BUSY_MS) return;
    this.#busyMs = 0;
    this.#pause = sleep(this.clock, PAUSE_MS);
  }
}

/** Undefined where batches are stored as they are sent. */
export function compressionOf(config: TopicConfig): Compression | undefined {
  switch (config["compression.type"]) {
    case "producer":
      return undefined;
    case "uncompressed":
      return { codec: Codec.None };
    case "gzip":
      return { codec: Codec.Gzip, level: config["compression.gzip.level"] };
    case "snappy":
      return { codec: Codec.Snappy };
    case "lz4":
      return { codec: Codec.Lz4, level: config["compression.lz4.level"] };
    case "zstd":
      return { codec: Codec.Zstd, level: config["compression.zstd.level"] };
  }
}
