/**
 * Fills an empty data directory from a backup. A file marks the directory as unfinished from before the first write until
 * after the last is durable, and no broker starts beside it.
 */
import { type Host, StartupError } from "../../host/mod.ts";
import { MalformedError } from "../../protocol/reader.ts";
import {
  DataDirectory,
  LOCK_FILE,
  makeDirectoryDurably,
  randomId,
  RESTORING_FILE,
} from "../../storage/data_directory.ts";
import { LogBuilder } from "../../storage/log_builder.ts";
import { earlierRestoresOf } from "../../storage/run_notes.ts";
import type { Image } from "../metadata/image.ts";
import { OFFSET_BLOCK } from "../metadata/offset_limits.ts";
import type { MetadataRecord } from "../metadata/records.ts";
import { RaftStore } from "../raft/store.ts";
import { type ArchiveReader, BadArchive } from "./archive.ts";
import { folderOf, type Manifest } from "./manifest.ts";
import { RemovedBatches } from "./removed_batches.ts";
import { checkedImage, restoredImage } from "./restored_metadata.ts";

/** The syncs of so many logs may be under way while the next is written. */
const MAX_FINISHING_LOGS = 16;

/**
 * `archive` is just past its manifest. New records get offsets beyond `usedOffset`, and beyond those of the earlier restores
 * that this box knows of. Throws as the archive's `next` does, or a `StartupError`, or what the disk throws.
 */
export async function restore(
  host: Host,
  path: string,
  manifest: Manifest,
  archive: ArchiveReader,
  usedOffset = 0,
): Promise<void> {
  const { disk } = host;
  const original = checkedImage(manifest);
  const marker = `${path}/${RESTORING_FILE}`;
  refuseUnlessEmpty(host, path);
  using directory = await DataDirectory.open(host, path, "restore");
  refuseUnlessEmpty(host, path); // Now under the lock.
  disk.create(marker)[Symbol.dispose]();
  await disk.syncDirectory(path);
  await directory.removeContents();
  try {
    await writeLogs(directory, original, manifest, archive);
    const { siteId } = manifest;
    // Each time that such a directory was put back from a copy, it used up one more block.
    const earlier = (await earlierRestoresOf(host, siteId)).map((it) =>
      it.gapEndOffset + it.runs.restores * OFFSET_BLOCK
    );
    const image = restoredImage(manifest, directory.identity.directoryId, Math.max(usedOffset, ...earlier));
    const gapEndOffset = image.topics.values().flatMap(({ partitions }) => partitions)
      .reduce((highest, state) => Math.max(highest, state.gapEndOffset ?? 0), 0);
    await RaftStore.create<MetadataRecord>(directory, { offset: 1, term: 0, records: image.snapshot() });
    const { epoch, incarnation } = image.nodes.get(manifest.nodeId)!;
    await directory.updateIdentity({
      // A node of the old cluster that comes back must not be taken for one of this.
      clusterId: randomId(host),
      clusterName: manifest.clusterName,
      starts: { epoch, incarnations: [incarnation] },
      restoredFrom: { siteId, gapEndOffset },
    });
  } catch (error) {
    // The marker stays, or a service would start here as a blank broker.
    await directory.removeContents().catch(() => {});
    throw error;
  }
  await disk.remove(marker);
  await disk.syncDirectory(path);
}

export function refuseUnlessEmpty({ disk }: Pick<Host, "disk">, path: string): void {
  const names = disk.exists(path) ? disk.list(path) : [];
  const other = names.find((name) => name !== LOCK_FILE && name !== "lost+found");
  if (other === undefined || names.includes(RESTORING_FILE)) return;
  throw new StartupError(`Cannot restore to ${path}: it holds ${other}; pass an empty directory with --data-dir`);
}

async function writeLogs(
  directory: DataDirectory,
  image: Image,
  { partitions }: Manifest,
  archive: ArchiveReader,
): Promise<void> {
  const finishing: Promise<void>[] = [];
  try {
    let entry = await archive.next();
    for (const range of partitions) {
      const folder = folderOf(range);
      const path = `${directory.path}/${folder}`;
      await makeDirectoryDurably(directory.host, path, directory.path);
      const log = await LogBuilder.create(directory, path, range);
      try {
        const removed = new RemovedBatches(folder, range.startOffset, directory.runningMs());
        while (entry && removed.take(entry)) entry = await archive.next();
        log.inherit(removed.producers, removed.keyRows());
        for (; entry?.name.startsWith(`${folder}/`); entry = await archive.next()) await log.add(entry.bytes);
        if (log.endOffset !== range.endOffset) throw new BadArchive(`it lacks records of ${folder}`);
      } catch (error) {
        await log.abandon();
        throw error instanceof MalformedError ? new BadArchive(`in ${folder}, ${error.message}`) : error;
      }
      const finished = log.finish({ topicId: image.topics.get(range.topic)!.id, volumeId: directory.id });
      finished.catch(() => {}); // It is awaited later.
      if (finishing.push(finished) > MAX_FINISHING_LOGS) await finishing.shift();
    }
    if (entry) throw new BadArchive("it has an entry that its manifest does not list");
    await Promise.all(finishing);
  } finally {
    await Promise.allSettled(finishing);
  }
}
