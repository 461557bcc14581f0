/**
 * Writes the directory of a log that nobody has open, from another log's batches. Unlike a `Log`, it writes many batches
 * at once and promises nothing before `finish`, after which the log opens without a scan.
 */
import { allEnded } from "../host/async.ts";
import { batchesIn, isPlausible, readBatchHeader } from "../protocol/batch.ts";
import { MalformedError } from "../protocol/reader.ts";
import { Checkpoints } from "./checkpoints.ts";
import { isOriginal, NEVER_COMPACTED, saveMarks } from "./compaction/marks.ts";
import type { StorageContext } from "./context.ts";
import { History } from "./history.ts";
import { type PartitionLabel, writeLabel } from "./partition_label.ts";
import { ProducerTable } from "./producer_table.ts";
import { RequestKeys } from "./request_keys.ts";
import { Segment } from "./segment.ts";
import { moveStart } from "./start_marker.ts";

/** Index entries hold a position in 31 bits. */
const MAX_SEGMENT_BYTES = 2 ** 30;

interface Layout {
  /** The first batch may begin before this. */
  readonly startOffset: number;
  readonly sparseBelow: number;
  readonly segmentBytes: number;
}

export class LogBuilder {
  #history = new History({ epochs: [], producers: new ProducerTable() });
  #marks = NEVER_COMPACTED;
  #startOffset: number;
  #segment?: Segment;
  /** The last full segment, on its way to the disk while the next is written. */
  #sealing = Promise.resolve();

  private constructor(
    private readonly storage: StorageContext,
    private readonly directory: string,
    private readonly layout: Layout,
    private readonly checkpoints: Checkpoints,
  ) {
    this.#startOffset = layout.startOffset;
    this.#allowGapsTo(layout.sparseBelow);
  }

  /** `directory` exists, and is empty. */
  static async create(storage: StorageContext, directory: string, layout: Layout): Promise<LogBuilder> {
    return new LogBuilder(storage, directory, layout, await Checkpoints.open(storage.host.disk, directory));
  }

  get endOffset(): number {
    return this.#segment?.end.offset ?? this.#startOffset;
  }

  /** Takes what the other log remembers of the batches before its start. Call it before `add`. */
  inherit(producers: ProducerTable, keyRows: Uint8Array<ArrayBuffer>): void {
    const requestKeys = RequestKeys.renewed(keyRows, this.storage.runningMs());
    this.#history = new History({ epochs: [], producers, requestKeys });
  }

  /** Takes whole batches whose CRCs are known to be right. Throws a `MalformedError` unless they follow the log's end. */
  async add(bytes: Uint8Array): Promise<void> {
    const runningMs = this.storage.runningMs();
    const maxBytes = Math.min(this.layout.segmentBytes, MAX_SEGMENT_BYTES);
    let [written, taken] = [0, 0];
    const write = () => {
      this.#segment?.file.write(bytes.subarray(written, taken), this.#segment.file.size);
      written = taken;
    };
    for (const batch of batchesIn(bytes)) {
      const header = readBatchHeader(batch);
      if (!this.#segment) this.#startOffset = Math.min(this.#startOffset, header.baseOffset);
      const { endOffset } = this;
      if (!isPlausible(header) || header.baseOffset < endOffset) break;
      if (!this.#segment || this.#segment.size + batch.length > maxBytes) {
        write();
        await this.#roll();
      }
      if (header.baseOffset > endOffset) this.#allowGapsTo(header.baseOffset);
      this.#history.apply(batch, header, runningMs, isOriginal(header, endOffset, this.#marks));
      this.#segment!.extendOver(header, runningMs);
      taken += batch.length;
    }
    if (taken < bytes.length) throw new MalformedError(`the batch after offset ${this.endOffset} is out of place`);
    write();
  }

  /** Makes it all durable, and closes the files whether or not that succeeds. */
  async finish(label: PartitionLabel): Promise<void> {
    const { storage: { host: { disk } }, directory, endOffset } = this;
    try {
      if (!this.#segment) await this.#roll();
      await allEnded([this.#sealing, seal(this.#segment!)]);
      await saveMarks(disk, directory, this.#marks);
      await moveStart(disk, directory, this.#startOffset);
      if (endOffset > 0) await this.checkpoints.save(this.#history.checkpoint(endOffset, endOffset), () => endOffset);
      await writeLabel(disk, directory, label);
    } finally {
      await this.abandon();
    }
  }

  async abandon(): Promise<void> {
    await this.#sealing.catch(() => {});
    if (!this.#segment?.isClosed) this.#segment?.[Symbol.dispose]();
  }

  #allowGapsTo(offset: number): void {
    if (offset > this.#marks.sparseBelow) this.#marks = { ...this.#marks, sparseBelow: offset };
  }

  async #roll(): Promise<void> {
    await this.#sealing;
    const full = this.#segment;
    this.#segment = Segment.create(this.storage.host.disk, this.directory, this.endOffset);
    if (full) (this.#sealing = seal(full)).catch(() => {}); // It is awaited later.
  }
}

async function seal(segment: Segment): Promise<void> {
  using _ = segment;
  await segment.file.sync();
  await segment.syncIndex();
}
