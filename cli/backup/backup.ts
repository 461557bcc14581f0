import { AbandonedArchive, ArchiveReader, BadArchive, type ByteSource } from "../../broker/backup/archive.ts";
import { parseManifest } from "../../broker/backup/manifest.ts";
import { StartupError } from "../../host/mod.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import { free } from "../../protocol/writer.ts";
import { type NodeOptions, Nodes } from "../cluster/running_node.ts";
import { note } from "../print.ts";
import { ReaderGone } from "../stdout.ts";
import { openOutput } from "./output.ts";
import { contentsOf, showPosition } from "./summary.ts";

/** A node gives up on a partition well before this, so only one that has died is silent for so long. */
const SILENCE_MS = 120_000;

/** Checks the archive as it passes, so that success means a file that restores. */
export async function backup(file: string, options: NodeOptions): Promise<void> {
  const nodes = await Nodes.of(options);
  await using output = openOutput(file);
  const { origin } = await nodes.firstStatus();
  const request = new AbortController();
  const unlessSilent = <Result>(reply: Promise<Result>) => {
    const timer = setTimeout(() => request.abort(), SILENCE_MS);
    return reply.finally(() => clearTimeout(timer));
  };
  try {
    const { body } = await unlessSilent(
      nodes.request(origin, "POST", "/cluster/backup", "take a backup", request.signal, SILENCE_MS),
    );
    const receive = sourceOf(body!);
    const archive = new ArchiveReader(async (into) => {
      const count = await unlessSilent(receive(into));
      await output.write(into.subarray(0, count));
      return count;
    });
    const manifest = parseManifest(await archive.next());
    {
      using _ = showPosition("Written", archive, manifest);
      while (await archive.next());
      await output.keep();
    }
    note(`Backed up ${contentsOf(archive, manifest)}${file === "-" ? "" : ` to ${file}`}.`);
  } catch (error) {
    const cause = error instanceof AbandonedArchive
      ? error.message
      : error instanceof BadArchive
      ? `${origin} sent an archive, but ${error.message}; check that node, and take another`
      : error instanceof ReaderGone && "the reader of standard output has gone";
    throw cause ? new StartupError(`Cannot take a backup: ${cause}`) : error;
  } finally {
    request.abort();
  }
}

/** A connection that breaks looks like the end, which the archive's reader then finds to be early. */
function sourceOf(body: ReadableStream<Uint8Array>): ByteSource {
  const reader = body.getReader();
  let rest: Uint8Array = NO_BYTES;
  return async (into) => {
    let count = 0;
    while (count < into.length) {
      if (rest.length === 0) {
        const chunk = await reader.read().then(({ value }) => value, () => undefined);
        if (!chunk) break;
        rest = chunk;
      }
      const part = rest.subarray(0, into.length - count);
      into.set(part, count);
      count += part.length;
      rest = rest.subarray(part.length);
      if (rest.length === 0) free(part);
    }
    return count;
  };
}
