import { isShortage, type StorageContext } from "./context.ts";
import { type CopyKind, SetAsideTally } from "./set_aside_tally.ts";
import type { Segment } from "./segment.ts";

const CHUNK_BYTES = 1024 * 1024;
const MAX_FILES_OF_A_KIND = 5;

/**
 * Keeps a copy of bytes that are about to leave a segment, for whoever wants to know what they were. Returns where, or
 * undefined if there is no room.
 */
export async function setAside(
  storage: StorageContext,
  segment: Segment,
  position: number,
  endPosition: number,
  kind: CopyKind,
): Promise<string | undefined> {
  if (position === endPosition) return undefined;
  const { disk } = storage.host;
  const path = `${segment.path}.${position}.${kind}`;
  const earlier = disk.list(segment.directory).filter((name) => name.endsWith(`.${kind}`));
  for (const name of earlier.slice(0, 1 - MAX_FILES_OF_A_KIND)) await disk.remove(`${segment.directory}/${name}`);
  try {
    using copy = disk.create(path);
    for await (const [chunk] of chunksOf(segment, position, endPosition)) copy.write(chunk, copy.size);
    await copy.sync();
    SetAsideTally.of(storage).measure(path);
    return path;
  } catch (error) {
    if (!isShortage(error)) throw error;
    await disk.remove(path);
    return undefined;
  }
}

/** Each chunk comes with its position, and is valid until the next. */
export async function* chunksOf(
  segment: Segment,
  start: number,
  end: number,
  buffer: Uint8Array = new Uint8Array(Math.min(CHUNK_BYTES, end - start)),
): AsyncGenerator<[Uint8Array, number]> {
  for (let position = start; position < end; position += buffer.length) {
    const chunk = buffer.subarray(0, end - position);
    await segment.file.read(chunk, position);
    yield [chunk, position];
  }
}
