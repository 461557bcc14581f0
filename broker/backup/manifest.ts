/** The first entry of a backup: all of it but the records. */
import { fileName } from "../../storage/file_names.ts";
import * as is from "../base/shape.ts";
import { MetadataRecord } from "../metadata/records.ts";
import { BadArchive, type Entry } from "./archive.ts";

export const BACKUP_FORMAT = 1;
const MANIFEST = "manifest.json";

/** The part of a partition's log that is in the backup. */
export const LogRange = is.object({
  startOffset: is.natural,
  endOffset: is.natural,
  /** As in the log's compaction marks. */
  sparseBelow: is.natural,
  segmentBytes: is.number,
  /** An estimate. */
  sizeBytes: is.natural,
});
export type LogRange = is.Infer<typeof LogRange>;

const Version = is.object({ format: is.integer, release: is.string });

const Manifest = is.object({
  ...Version.fields,
  takenMs: is.number,
  clusterId: is.string,
  clusterName: is.optional(is.string),
  /** The id under which an uplink has forwarded these records, or would. */
  siteId: is.string,
  /** The node that a restored directory belongs to. */
  nodeId: is.integer,
  /** In the order of their records in the archive. */
  partitions: is.array(is.object({ topic: is.string, index: is.natural, ...LogRange.fields })),
  metadata: is.array(MetadataRecord),
});
export type Manifest = is.Infer<typeof Manifest>;

export function manifestEntry(manifest: Manifest): Entry {
  return { name: MANIFEST, bytes: new TextEncoder().encode(JSON.stringify(manifest)) };
}

export function parseManifest(entry: Entry | undefined): Manifest {
  let json: unknown;
  try {
    if (entry?.name === MANIFEST) json = JSON.parse(new TextDecoder().decode(entry.bytes));
  } catch {
    // Refused below.
  }
  if (!Version(json)) throw new BadArchive("it has no manifest");
  const { format, release } = json;
  if (format === BACKUP_FORMAT && Manifest(json)) return json;
  throw new BadArchive(`this release cannot read it; use release ${release}, which wrote it in format ${format}`);
}

export function recordBytesOf({ partitions }: Manifest): number {
  return partitions.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
}

export function folderOf({ topic, index }: { topic: string; index: number }): string {
  return `${topic}-${index}`;
}

export function recordsEntry(folder: string, offset: number, bytes: Uint8Array): Entry {
  return { name: `${folder}/${fileName(offset, "log")}`, bytes };
}
