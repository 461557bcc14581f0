import type { StatusContext } from "../context.ts";
import { disksOf, type DiskUse } from "../disks.ts";
import type { Exposition } from "./exposition.ts";

export function exposeDisks(out: Exposition, context: Pick<StatusContext, "logs" | "space">): void {
  const { logs, space } = context;
  const disks = disksOf(context);
  const each = (figure: keyof DiskUse & `${string}Bytes`) =>
    disks.map((disk) => [{ path: disk.path }, disk.isOffline ? undefined : disk[figure]] as const);
  out.gauge("rivulet_disk_data_bytes", "This node's partitions.", each("dataBytes"));
  out.gauge("rivulet_disk_set_aside_bytes", "set-aside/, and copies of cut or damaged bytes.", each("setAsideBytes"));
  out.gauge("rivulet_disk_used_bytes", "What records cannot have, whoever uses it.", each("usedBytes"));
  out.gauge("rivulet_disk_size_bytes", "The size of the disk, or disk.max.bytes if that is less.", each("totalBytes"));
  out.gauge(
    "rivulet_disk_offline",
    "Whether a data directory has failed.",
    disks.map(({ path, isOffline }) => [{ path }, isOffline]),
  );
  out.gauge(
    "rivulet_disk_full",
    "Whether records are refused for want of room.",
    logs.volumes.map((volume) => [{ path: volume.path }, space.isRefusing(volume)]),
  );
  const eachJournal = (figure: "sizeBytes" | "usedBytes") =>
    logs.volumes.map((volume) => [{ path: volume.path }, logs.journalUsageAt(volume)?.[figure]] as const);
  out.gauge("rivulet_journal_size_bytes", "The journal's ring, or 0 while there is none.", eachJournal("sizeBytes"));
  out.gauge("rivulet_journal_used_bytes", "The part of it that a start would replay.", eachJournal("usedBytes"));
  out.counter("rivulet_dropped_records_total", "Dropped by disk.full.policy=delete-oldest.", space.dropped.records);
  out.histogram(
    "rivulet_fsync_duration_seconds",
    "Of each sync of a log, which many writes may share.",
    logs.volumes.map(({ path, syncDurations }) => [{ path }, syncDurations]),
  );
}

export function exposeCleaner(
  out: Exposition,
  { replicas, meters: { counts } }: Pick<StatusContext, "replicas" | "meters">,
): void {
  const dirtySegments = replicas.all()
    .filter(({ config }) => config["cleanup.policy"].includes("compact"))
    .flatMap(({ log }) => log.segments.slice(0, -1).filter(({ end }) => end.offset > log.marks.cleanOffset));
  out.counter("rivulet_cleaner_passes_total", "Finished compactions of a partition.", counts.cleanerPasses);
  out.counter("rivulet_cleaner_read_bytes_total", "What those passes began with.", counts.cleanerReadBytes);
  out.counter("rivulet_cleaner_kept_bytes_total", "What those passes left.", counts.cleanerKeptBytes);
  out.gauge(
    "rivulet_cleaner_dirty_bytes",
    "Closed segments that have yet to be compacted.",
    dirtySegments.reduce((sum, { size }) => sum + size, 0),
  );
}
