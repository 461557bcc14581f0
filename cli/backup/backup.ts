import { AbandonedArchive, ArchiveReader, BadArchive } from "../../broker/backup/archive.ts";
import { parseManifest } from "../../broker/backup/manifest.ts";
import { StartupError } from "../../host/mod.ts";
import { type NodeOptions, Nodes } from "../cluster/running_node.ts";
import { note } from "../print.ts";
import { ReaderGone } from "../stdout.ts";
import { receiving, sourceOf } from "./input.ts";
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
    const receive = sourceOf(receiving(body!));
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
