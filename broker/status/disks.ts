/** How full a node's data directories are, and what an operator should know about them. */
import { SetAsideTally } from "../../storage/set_aside_tally.ts";
import type { Problem } from "../base/problem.ts";
import * as is from "../base/shape.ts";
import type { StatusContext } from "./context.ts";

/** A disk is nearly full with less room than both of these. */
const LOW_ROOM_SHARE = 0.1;
const LOW_ROOM_BYTES = 5 * 1024 ** 3;
/** Less than both of these is not worth a visit: every power cut may leave a few torn bytes. */
const NOTABLE_SET_ASIDE_SHARE = 0.02;
const NOTABLE_SET_ASIDE_BYTES = 1024 ** 3;

export const DiskUse = is.object({
  path: is.string,
  /** This node's partitions. */
  dataBytes: is.number,
  /** `set-aside/`, and the copies of bytes that have left a segment. Absent from peers of protocol 1. */
  setAsideBytes: is.optional(is.number),
  /** The space that is not free for records: the data, the reserve and other programs' files. */
  usedBytes: is.number,
  /** No more than `disk.max.bytes`. */
  totalBytes: is.number,
  isOffline: is.boolean,
});
export type DiskUse = is.Infer<typeof DiskUse>;

export function disksOf({ logs, space }: Pick<StatusContext, "logs" | "space">): DiskUse[] {
  const online = logs.volumes.map((volume) => {
    const totalBytes = space.capacityOf(volume);
    return {
      path: volume.path,
      dataBytes: logs.all().reduce((sum, stored) => sum + (stored.volume === volume ? stored.log.diskBytes : 0), 0),
      setAsideBytes: SetAsideTally.of(volume).bytes,
      usedBytes: Math.max(0, Math.round(totalBytes - space.roomAt(volume))),
      totalBytes,
      isOffline: false,
    };
  });
  const offline = logs.offline.keys().map((path) => ({
    path,
    dataBytes: 0,
    usedBytes: 0,
    totalBytes: 0,
    isOffline: true,
  }));
  return [...online, ...offline];
}

export function diskProblemsOf({ config, logs, space }: Pick<StatusContext, "config" | "logs" | "space">): Problem[] {
  const failures = Array.from(logs.offline, ([path, reason]): Problem => ({
    kind: "disk-offline",
    severity: "critical",
    summary: `${path} is offline: ${reason}`,
    effect: "Its partitions work only where another node holds them too",
    nextStep: "Check that the disk is connected and mounted, and replace it if it has failed",
  }));
  // A disk under `disk.full.policy=delete-oldest` is meant to be nearly full.
  const deletesOldest = config.settings["disk.full.policy"] === "delete-oldest";
  const makeRoom = config.settings["disk.max.bytes"] < 0
    ? "Free some space"
    : "Free some space or raise disk.max.bytes";
  const nextStep = `${makeRoom}; otherwise shorten a topic's retention, or delete one that is not needed`;
  const shortages = logs.volumes.flatMap((volume): Problem[] => {
    const refusal = space.refusalAt(volume);
    if (refusal) {
      const effect = config.cluster
        ? "New records are refused, except in partitions that other nodes can lead; stored ones can still be read"
        : "New records are refused until there is room; stored ones can still be read";
      return [{
        kind: "disk-full",
        severity: "critical",
        summary: `${refusal}, so records are refused`,
        effect,
        nextStep,
      }];
    }
    const [roomBytes, totalBytes] = [space.roomAt(volume), space.capacityOf(volume)];
    if (deletesOldest || roomBytes >= Math.min(LOW_ROOM_BYTES, LOW_ROOM_SHARE * totalBytes)) return [];
    const summary = `${volume.path} is nearly full (${Math.floor(100 * (1 - roomBytes / totalBytes))}% used)`;
    const effect = "Once it is full, this node refuses records";
    return [{ kind: "disk-nearly-full", severity: "warning", summary, effect, nextStep }];
  });
  return [...failures, ...shortages, ...setAsideProblemsOf({ logs, space })];
}

function setAsideProblemsOf({ logs, space }: Pick<StatusContext, "logs" | "space">): Problem[] {
  return logs.volumes.flatMap((volume): Problem[] => {
    const { bytes, largestPath } = SetAsideTally.of(volume);
    if (bytes <= Math.min(NOTABLE_SET_ASIDE_BYTES, NOTABLE_SET_ASIDE_SHARE * space.capacityOf(volume))) return [];
    return [{
      kind: "set-aside",
      severity: "warning",
      summary: `${Math.ceil(bytes / 1e6)} MB are set aside in ${volume.path}, most of all in ${largestPath}`,
      effect: "They take room from records, and are never removed to make more",
      nextStep: "See with rivulet dump-log whether anything there is needed, then move it to another disk or delete it",
    }];
  });
}
