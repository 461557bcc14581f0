/** Brings a log's files into a state that can be served, whatever stopped the last process. */
import { type BatchHeader, hasValidCrc } from "../protocol/batch.ts";
import { Checkpoints } from "./checkpoints.ts";
import { isPassing, type StorageContext } from "./context.ts";
import { offsetsIn } from "./file_names.ts";
import { History } from "./history.ts";
import { Segment } from "./segment.ts";

const COPY_CHUNK_BYTES = 1024 * 1024;
const MAX_TORN_FILES = 5;

export interface Recovered {
  /** At least one, all synced. */
  readonly segments: Segment[];
  readonly checkpoints: Checkpoints;
  readonly history: History;
  readonly highWatermark: number;
  /** `cut`: a torn tail was removed. `damaged`: records that had been synced are missing. */
  readonly condition: "whole" | "cut" | "damaged";
}

export async function recover(context: StorageContext, directory: string): Promise<Recovered> {
  const { disk, logger } = context.host;
  const checkpoints = new Checkpoints(disk, directory);
  const { recoveryPoint } = checkpoints;
  const baseOffsets = offsetsIn(disk.list(directory), "log");
  const segments: Segment[] = [];
  let condition: Recovered["condition"] = "whole";

  // Below the recovery point the batches are trusted, and only what the indexes lack is scanned.
  for (const baseOffset of baseOffsets) {
    const segment = await Segment.open(disk, directory, baseOffset, recoveryPoint);
    await extend(context, segment, (header) => header.nextOffset <= recoveryPoint);
    segments.push(segment);
  }
  const checkpoint = await checkpoints.load();
  const history = await History.replay(checkpoint, segments, context.runningMs());

  // Past it, the log is good up to the first batch that is torn or out of sequence.
  const kept: Segment[] = [];
  let endOffset = baseOffsets[0] ?? 0;
  let isTorn = false;
  const reportGapUpTo = (offset: number) => {
    condition = "damaged";
    logger.error(`Offsets ${endOffset} to ${offset - 1} of ${directory} were on disk but are damaged or missing`);
  };
  for (const segment of segments) {
    if (segment.baseOffset > endOffset && endOffset < recoveryPoint) {
      reportGapUpTo(segment.baseOffset);
      endOffset = segment.baseOffset;
    }
    if (segment.baseOffset > recoveryPoint && segment.baseOffset !== endOffset) {
      isTorn = true;
      await setTailAside(context, segment);
      await segment.remove();
      continue;
    }
    if (segment.end.offset >= recoveryPoint) await verify(context, segment, history);
    if (segment.size < segment.file.size) {
      isTorn ||= segment.end.offset >= recoveryPoint;
      await setTailAside(context, segment);
      await segment.truncate(segment.end);
    }
    kept.push(segment);
    endOffset = segment.end.offset;
  }

  // Offsets that were given out are never given out again.
  if (endOffset < recoveryPoint) reportGapUpTo(recoveryPoint);
  if (endOffset < recoveryPoint || kept.length === 0) kept.push(Segment.create(disk, directory, recoveryPoint));
  if (isTorn && condition === "whole") condition = "cut";
  if (isTorn) await pruneTornFiles(context, directory);
  await disk.syncDirectory(directory);
  return { segments: kept, checkpoints, history, highWatermark: checkpoint.highWatermark, condition };
}

/** Extends a segment over the batches that follow in sequence, for as long as `accepts` them. */
async function extend(
  context: StorageContext,
  segment: Segment,
  accepts: (header: BatchHeader, readBatch: () => Promise<Uint8Array>) => boolean | Promise<boolean>,
): Promise<void> {
  const cursor = segment.scan(segment.size, segment.file.size);
  for (let header: BatchHeader | undefined; (header = await cursor.header()); cursor.skip(header)) {
    // The CRC covers neither the offset nor the epoch.
    if (header.baseOffset !== segment.end.offset || !await accepts(header, cursor.batch.bind(cursor, header))) return;
    segment.extendOver(header, context.runningMs());
  }
}

/** After kill -9 or a failed sync, what reads back may be in the page cache only, so it is written and synced again. */
async function verify(context: StorageContext, segment: Segment, history: History): Promise<void> {
  const start = segment.size;
  await extend(context, segment, async (header, readBatch) => {
    if (header.leaderEpoch < history.epochs.latest || !hasValidCrc(await readBatch())) return false;
    history.apply(header, context.runningMs());
    return true;
  });
  for await (const [chunk, position] of chunksOf(segment, start, segment.size)) segment.file.write(chunk, position);
  await segment.file.sync();
}

/** Keeps a copy of the bytes that are about to be cut, for whoever wants to know what they were. */
async function setTailAside({ host: { disk, logger } }: StorageContext, segment: Segment): Promise<void> {
  const length = segment.file.size - segment.size;
  if (length === 0) return;
  const path = `${segment.path}.${segment.size}.torn`;
  const what =
    `Cut ${length} bytes that are torn or out of sequence from ${segment.path} at offset ${segment.end.offset}`;
  try {
    using copy = disk.create(path);
    for await (const [chunk] of chunksOf(segment, segment.size, segment.file.size)) copy.write(chunk, copy.size);
    await copy.sync();
    logger.warn(`${what}; they are kept in ${path}`);
  } catch (error) {
    if (!isPassing(error)) throw error;
    await disk.remove(path);
    logger.warn(`${what}; there is no room to keep a copy`);
  }
}

async function pruneTornFiles({ host: { disk } }: StorageContext, directory: string): Promise<void> {
  const names = disk.list(directory).filter((name) => name.endsWith(".torn"));
  for (const name of names.slice(0, -MAX_TORN_FILES)) await disk.remove(`${directory}/${name}`);
}

async function* chunksOf(segment: Segment, start: number, end: number): AsyncGenerator<[Uint8Array, number]> {
  const buffer = new Uint8Array(Math.min(COPY_CHUNK_BYTES, end - start));
  for (let position = start; position < end; position += buffer.length) {
    const chunk = buffer.subarray(0, end - position);
    await segment.file.read(chunk, position);
    yield [chunk, position];
  }
}
