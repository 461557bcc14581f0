import { resolve } from "node:path";
import { AbandonedArchive, ArchiveReader, BadArchive } from "../../broker/backup/archive.ts";
import { parseManifest } from "../../broker/backup/manifest.ts";
import { refuseUnlessEmpty, restore } from "../../broker/backup/restore.ts";
import { denoHost } from "../../host/deno/mod.ts";
import { StartupError } from "../../host/mod.ts";
import { isIoError } from "../../storage/context.ts";
import { stderrLogger } from "../logging.ts";
import { print } from "../print.ts";
import { timeOf, whyUnreadable } from "../wording.ts";
import { readingAhead, sourceOf } from "./input.ts";
import { contentsOf, showPosition } from "./summary.ts";

interface Options {
  readonly dataDir: string;
  readonly beyondOffset?: number;
}

export async function restoreFrom(file: string, { dataDir, beyondOffset }: Options): Promise<void> {
  const path = resolve(dataDir);
  const host = denoHost(stderrLogger("error"));
  const name = file === "-" ? "standard input" : file;
  const refusal = (cause: string) => new StartupError(`Cannot restore from ${name}: ${cause}`);
  const unreadable = (error: unknown) => Promise.reject(refusal(whyUnreadable(error)));
  if (file === "-" && Deno.stdin.isTerminal()) throw refusal("it is a terminal; name a file, or redirect the input");
  using opened = file === "-" ? undefined : await Deno.open(file).catch(unreadable);
  const read = sourceOf(readingAhead(opened ?? Deno.stdin));
  const archive = new ArchiveReader((into) => read(into).catch(unreadable));
  try {
    refuseUnlessEmpty(host, path);
    if (host.disk.exists(path)) await refuseOtherOwner(path);
    const manifest = parseManifest(await archive.next());
    {
      using _ = showPosition("Restored", archive, manifest);
      await restore(host, path, manifest, archive, beyondOffset);
    }
    const { takenMs, nodeId, clusterName } = manifest;
    print(
      `Restored ${contentsOf(archive, manifest)} to ${path}, as of ${timeOf(takenMs)}.`,
      clusterName === undefined
        ? "Start it with the settings that the site had."
        : `It is now node ${nodeId}, the only one of cluster ${clusterName}. Start it as before, and then add blank nodes.`,
      ...beyondOffset === undefined
        ? ["If another box has restored and run this site since then, restore again with --beyond-offset."]
        : [],
    );
  } catch (error) {
    if (error instanceof BadArchive) throw refusal(error.message);
    if (error instanceof AbandonedArchive) throw refusal(`that backup failed while it was taken: ${error.message}`);
    if (!isIoError(error)) throw error;
    throw new StartupError(`Cannot restore to ${path}: ${(error as Error).message}; mend that and run this again`);
  }
}

/** Files are private to whoever writes them, so the service could not read what root had left. */
async function refuseOtherOwner(path: string): Promise<void> {
  const { uid } = await Deno.stat(path);
  if (Deno.uid() !== 0 || uid === 0) return;
  throw new StartupError(`Cannot restore to ${path}: it belongs to user ${uid}; run this with sudo -u '#${uid}'`);
}
