/** Where an archive comes from: a node's reply, a file or a pipe. */
import type { ByteSource } from "../../broker/backup/archive.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import { free } from "../../protocol/writer.ts";

const READ_AHEAD_BYTES = 4 * 1024 * 1024;

/** Each chunk lasts until the next is asked for. */
type Chunks = AsyncIterator<Uint8Array, void>;

export function sourceOf(chunks: Chunks): ByteSource {
  let rest: Uint8Array = NO_BYTES;
  return async (into) => {
    let count = 0;
    while (count < into.length) {
      if (rest.length === 0) {
        const { done, value } = await chunks.next();
        if (done) break;
        rest = value;
      }
      const part = rest.subarray(0, into.length - count);
      into.set(part, count);
      count += part.length;
      rest = rest.subarray(part.length);
    }
    return count;
  };
}

/** A connection that breaks looks like the end, which the archive's reader then finds to be early. */
export async function* receiving(body: ReadableStream<Uint8Array>): Chunks {
  const reader = body.getReader();
  for (let chunk; (chunk = await reader.read().then(({ value }) => value, () => undefined));) {
    yield chunk;
    free(chunk);
  }
}

/** One buffer is filled on another thread while the other is checked and written. */
export async function* readingAhead(input: Pick<Deno.FsFile, "read">): Chunks {
  const buffers = [new Uint8Array(READ_AHEAD_BYTES), new Uint8Array(READ_AHEAD_BYTES)];
  const readNext = async () => {
    const [buffer] = buffers.reverse();
    return buffer.subarray(0, await input.read(buffer) ?? 0);
  };
  for (let next = readNext(), chunk; (chunk = await next).length > 0;) {
    next = readNext();
    next.catch(() => {}); // It is awaited later, unless the archive ends first.
    yield chunk;
  }
}
