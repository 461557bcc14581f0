/** What a start does about disks that are mounted late. `storage/mounts.ts` tells which are expected. */
import { sleep } from "../host/async.ts";
import { LogLimiter } from "../host/log_limiter.ts";
import { errnoOf, type Host } from "../host/mod.ts";
import type { DataDirectory } from "../storage/data_directory.ts";
import { noteIfHidden, reportIfHidden } from "../storage/hidden_directory.ts";
import { findMissingMount, rememberMounts } from "../storage/mounts.ts";
import { lineOf, type Problem, type ProblemSink } from "./base/problem.ts";
import type { BrokerConfig } from "./config/mod.ts";

const REVIEW_INTERVAL_MS = 1000;
const WARNING_RATE = { lines: 1, intervalMs: 300_000 };

/** A node needs its first directory, and any one of `log.dirs`. It starts without the others, and adds them later. */
export async function findMissingDisk(host: Host, { dataDir, logDirs }: BrokerConfig): Promise<Problem | undefined> {
  const first = await findMissingMount(host, dataDir);
  const further = logDirs.includes(dataDir) ? [] : await Promise.all(logDirs.map((it) => findMissingMount(host, it)));
  const missing = first ?? (further.includes(undefined) ? undefined : further[0]);
  return missing && {
    kind: "disk-not-mounted",
    severity: "critical",
    summary: `The disk of ${missing.path} is not mounted at ${missing.point}`,
    effect: "This node takes no records, since they would vanish when the disk came",
    nextStep: `Mount it, and the node carries on by itself; if it is gone for good, ${missing.remedy}`,
  };
}

/** Tells of the missing disk until there is none, or the signal aborts. */
export async function waitForDisks(
  { host, config, problems }: { host: Host; config: BrokerConfig; problems: ProblemSink },
  missing: Problem | undefined,
  signal: AbortSignal,
): Promise<void> {
  using _ = problems.watch(() => missing ? [missing] : []);
  const warnings = new LogLimiter(host.clock, WARNING_RATE);
  for (; missing && !signal.aborted; missing = await findMissingDisk(host, config)) {
    if (warnings.admit()) host.logger.warn(`Waiting for a disk. ${lineOf(missing)}`);
    await sleep(host.clock, REVIEW_INTERVAL_MS, signal);
  }
}

/** Repeats an attempt to open the logs while their journal's replay finds no room. Undefined if the signal aborts first. */
export async function waitForRoom<T>(
  { host, config, problems }: { host: Host; config: BrokerConfig; problems: ProblemSink },
  open: () => Promise<T>,
  onWait: () => void,
  signal: AbortSignal,
): Promise<T | undefined> {
  const waiting: Problem[] = [];
  using _ = problems.watch(() => waiting);
  const warnings = new LogLimiter(host.clock, WARNING_RATE);
  for (; !signal.aborted; await sleep(host.clock, REVIEW_INTERVAL_MS, signal)) {
    try {
      return await open();
    } catch (error) {
      if (!["ENOSPC", "EDQUOT"].includes(errnoOf(error) ?? "")) throw error;
    }
    waiting[0] = {
      kind: "disk-full",
      severity: "critical",
      summary: `The disk of ${config.dataDir} has no room to recover its partitions`,
      effect: "This node serves nothing",
      nextStep: "Free some room, and the node carries on by itself",
    };
    if (warnings.admit()) host.logger.warn(`Waiting for room. ${lineOf(waiting[0])}`);
    onWait();
  }
}

/** Makes later starts wait for the directory's disk, and has a disk that is mounted over it reported as a loss. */
export async function guardMounts(
  directory: DataDirectory,
  config: BrokerConfig,
  problems: ProblemSink,
): Promise<AsyncDisposable> {
  const { host, path } = directory;
  await rememberMounts(host, path);
  await reportIfHidden(directory, async (point) => {
    const summary = `A disk was mounted at ${point} while this node ran, and hides what it had stored in ${path}`;
    host.logger.error(`${summary}; that is still there under the mount`);
    // In a cluster the other replicas have the records, and the controller reports any that none has.
    if (!config.cluster) await problems.reportLoss({ kind: "partition-lost", records: null, summary });
  });
  return await noteIfHidden(directory);
}
