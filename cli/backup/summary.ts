import type { ArchiveReader } from "../../broker/backup/archive.ts";
import { type Manifest, recordBytesOf } from "../../broker/backup/manifest.ts";
import { isInternalTopic } from "../../broker/base/internal_topics.ts";
import { showProgress } from "../progress.ts";
import { count, size } from "../wording.ts";

export function showPosition(verb: string, archive: ArchiveReader, manifest: Manifest): Disposable {
  const totalBytes = archive.position + recordBytesOf(manifest);
  return showProgress(() =>
    `${verb} ${size(archive.position)} of about ${size(Math.max(totalBytes, archive.position))}`
  );
}

/** As in "3 topics (1.2 GB)". */
export function contentsOf(archive: ArchiveReader, { partitions }: Manifest): string {
  const topics = new Set(partitions.map(({ topic }) => topic).filter((name) => !isInternalTopic(name)));
  return `${count(topics.size, "topic")} (${size(archive.position)})`;
}
