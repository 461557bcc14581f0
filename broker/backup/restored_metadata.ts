import { aloneOn } from "../cluster/recovery.ts";
import { Image } from "../metadata/image.ts";
import { offsetLimitFor, resumingAfterGap } from "../metadata/offset_limits.ts";
import type { MetadataRecord, TopicState } from "../metadata/records.ts";
import { checkTopicName } from "../metadata/topic_names.ts";
import { isCopy } from "../metadata/uplink_scope.ts";
import { BadArchive } from "./archive.ts";
import { folderOf, type Manifest } from "./manifest.ts";

/**
 * The backup's metadata, as that of a cluster of one. Its own partitions go on after a gap, since clients and the uplink's
 * remote may know of later records. Filling the gap also aborts the transactions that were open. The gap ends beyond
 * `usedOffset`, which an earlier restore of the site may have reached.
 */
export function restoredImage(manifest: Manifest, directoryId: string, usedOffset: number): Image {
  const { nodeId, siteId, partitions } = manifest;
  const ranges = new Map(partitions.map((range) => [folderOf(range), range]));
  const image = checkedImage(manifest);
  const restored = (topic: TopicState): TopicState => ({
    ...topic,
    partitions: topic.partitions.map((state, index) => {
      const { startOffset, endOffset } = ranges.get(folderOf({ topic: topic.name, index }))!;
      const alone = {
        ...aloneOn(nodeId, state),
        startOffset: Math.max(startOffset, state.startOffset ?? 0),
        epochIds: state.epochIds,
      };
      // Its offsets are its source's, from which the downlink fetches the rest.
      if (isCopy(topic)) return alone;
      const offsetLimit = Math.max(alone.offsetLimit, offsetLimitFor(Math.max(endOffset, usedOffset)));
      return { ...alone, ...resumingAfterGap({ ...alone, offsetLimit }) };
    }),
  });
  const node = { ...image.nodes.get(nodeId)!, directoryId, isWitness: false, leaving: undefined };
  // Only this carries the site's id over to the new cluster's.
  const unused = { siteId, offsets: {}, counts: { forwarded: 0, deadLetters: 0, skipped: 0 }, lastSuccessMs: null };
  const changes: MetadataRecord[] = [
    { kind: "voters", voters: [directoryId] },
    { kind: "formation", awaitedNodes: 0 },
    { kind: "node", node: { ...node, status: "fenced" } },
    ...image.nodes.keys().filter((id) => id !== nodeId).map((id) => ({ kind: "nodeRemoved" as const, id })),
    ...image.topics.values().map((topic) => ({ kind: "topic" as const, topic: restored(topic) })),
    { kind: "uplink", state: { ...image.uplink ?? unused, siteId } },
  ];
  for (const record of changes) image.apply(record);
  return image;
}

/** A checksum is no signature, and topics' names become paths. */
export function checkedImage({ metadata, nodeId, partitions }: Manifest): Image {
  try {
    const image = Image.of(metadata);
    for (const name of image.topics.keys()) checkTopicName(name);
    const expected = [...image.topics.values()].flatMap(({ name: topic, partitions }) =>
      partitions.map((_, index) => folderOf({ topic, index }))
    );
    const isListed = JSON.stringify(expected.sort()) === JSON.stringify(partitions.map(folderOf).sort());
    if (isListed && image.nodes.has(nodeId) && partitions.every(({ topic }) => image.topics.has(topic))) return image;
  } catch {
    // Refused below.
  }
  throw new BadArchive("its manifest describes no possible site");
}
