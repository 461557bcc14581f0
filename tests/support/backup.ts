import { ArchiveReader } from "../../broker/backup/archive.ts";
import { parseManifest } from "../../broker/backup/manifest.ts";
import { restore } from "../../broker/backup/restore.ts";
import { concat } from "../../protocol/writer.ts";
import { fetchCommitted } from "./transactions.ts";

/** From a simulated machine. `onChunk` is awaited after each that arrives, the first of which comes after the cut. */
export async function takeBackup(machine, onChunk = (_count) => {}) {
  const response = await machine.listeners.get(8082).respond(
    new Request("http://box/cluster/backup", { method: "POST" }),
  );
  if (!response.ok) throw new Refused((await response.json()).message);
  const chunks = [];
  for await (const chunk of response.body) await onChunk(chunks.push(chunk.slice()));
  return concat(chunks);
}

export class Refused extends Error {}

export function readerOf(bytes) {
  let position = 0;
  return new ArchiveReader((into) => {
    const part = bytes.subarray(position, position += into.length);
    into.set(part);
    return Promise.resolve(part.length);
  });
}

/** Returns the manifest. */
export async function restoreOn(machine, bytes, path = "/data", usedOffset = 0) {
  const archive = readerOf(bytes);
  const manifest = parseManifest(await archive.next());
  await restore(machine.spawn().host, path, manifest, archive, usedOffset);
  return manifest;
}

/** A broker of its own beside a simulated site, started from a backup. */
export async function startRestored(site, bytes, settings = {}) {
  const number = site.world.machines.length;
  const box = site.addOutsider(`restored-${number}`, `10.8.0.${number}`, settings);
  box.manifest = await restoreOn(box.machine, bytes);
  const failure = await box.start();
  if (failure) throw failure;
  const isServed = ({ isWatermarkCurrent, log }) => isWatermarkCurrent && log.stableOffset === log.endOffset;
  await site.world.until("the restored partitions", () => box.services.replicas.all().every(isServed));
  return box;
}

/** What a `read_committed` consumer gets. */
export async function committedOn(box, topic, partition = 0) {
  using client = await box.connect();
  const { startOffset, stableOffset } = box.partition(topic, partition);
  const records = [];
  for (let offset = startOffset; offset < stableOffset;) {
    const fetched = await fetchCommitted(client, topic, offset, { partition });
    if (fetched.nextOffset === offset) throw new Error(`${topic} stops at ${offset} (${fetched.errorCode})`);
    records.push(...fetched.records.map(({ offset, key, value }) => ({ offset, key, value })));
    offset = fetched.nextOffset;
  }
  return records;
}
