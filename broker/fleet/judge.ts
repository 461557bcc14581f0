/** Decides from the latest heartbeats which sites need attention. Every age is a difference of two of the centre's times. */
import { MAX_HEARTBEAT_INTERVAL_MS } from "../config/limits.ts";
import type { Arrival, HeartbeatBoard } from "./board.ts";
import type { Heartbeat, SiteKey } from "./heartbeat.ts";

/** A site is silent after this many intervals, and the time that it may take to gather and deliver a heartbeat. */
const SILENT_AFTER = 3;
const DELIVERY_MS = 2000;

/** Worst first. One is "unknown" if it has told of no problem, and nobody can say whether it has since fallen silent. */
export const SITE_STATES = ["silent", "critical", "warning", "unknown", "healthy"] as const;

type SiteProblem = Heartbeat["problems"][number];

/** Its texts are the site's own, and may hold anything. Its figures are as of its last heartbeat. */
export interface SiteStatus extends SiteKey {
  readonly state: typeof SITE_STATES[number];
  /** Since its last heartbeat arrived. */
  readonly ageMs: number | null;
  readonly version: string | null;
  readonly nodes: Heartbeat["nodes"];
  /** Of the fullest disk, from 0 to 1. */
  readonly diskUsed: number | null;
  readonly uplinkBacklog?: number | null;
  readonly downlinkBacklog?: number | null;
  readonly problemCount: number;
  /** The worst few. */
  readonly problems: readonly SiteProblem[];
}

export interface FleetStatus {
  readonly needsAttention: boolean;
  /** False if the centre's present time was not to be had, and so ages count up to the newest heartbeat. */
  readonly isTimeKnown: boolean;
  /** What makes this list itself unreliable, each with its remedy. */
  readonly problems: readonly string[];
  readonly ignoredRecords: number;
  /** Those that need attention come first. */
  readonly sites: readonly SiteStatus[];
}

export interface Circumstances {
  readonly topic: string;
  /** The centre's time, if it has told it. */
  readonly centreMs: number | undefined;
  /** The reader's own clock. It can only raise a doubt, and only for want of the centre's. */
  readonly ownMs: number;
  /** Those that the reader may see. */
  readonly configs: Readonly<Record<string, string | undefined>> | undefined;
}

export function judgeFleet(board: HeartbeatBoard, { topic, centreMs, ownMs, configs }: Circumstances): FleetStatus {
  const byName = Map.groupBy(board.arrivals.sort((a, b) => b.offset - a.offset), ({ name }) => name);
  const current = Array.from(byName.values(), currentOf);
  const [newest] = current.flat().sort((a, b) => b.offset - a.offset);
  const nowMs = centreMs ?? newest?.arrivalMs ?? undefined;
  const isStamped = configs ? configs["message.timestamp.type"] === "LogAppendTime" : newest?.arrivalMs !== null;
  const mayAllBeSilent = centreMs === undefined && nowMs !== undefined && ownMs - nowMs > silenceLimitOf(newest);

  const sites = current.flatMap((namesakes) => {
    const own = namesakes.map((arrival) => statusOf(arrival, nowMs, mayAllBeSilent));
    const heard = own.filter(({ state }) => state !== "silent");
    return own.map((site) =>
      heard.length > 1 && heard.includes(site) ? withProblem(site, sharedName(heard.length)) : site
    );
  }).sort((a, b) =>
    SITE_STATES.indexOf(a.state) - SITE_STATES.indexOf(b.state) || a.name.localeCompare(b.name, "en", { numeric: true })
  );
  const problems = [
    sites.length === 0 && `No site has written to ${topic}; give each a site.name, and its user Write on that topic`,
    !isStamped &&
    `${topic} does not record when a heartbeat arrives, so silence goes unseen; set its message.timestamp.type to LogAppendTime`,
    (configs?.["cleanup.policy"] ?? "compact") !== "compact" &&
    `${topic} forgets a site that stays silent; set its cleanup.policy to compact`,
    mayAllBeSilent &&
    `Every site is silent, or else this machine's clock is ahead; with Write on ${topic}, the centre's own clock is used`,
    board.isFull && `${topic} holds more than any fleet would write, so some sites are left out; see who writes to it`,
  ].filter((problem) => problem !== false);
  return {
    needsAttention: problems.length > 0 || sites.some(({ state }) => state !== "healthy"),
    isTimeKnown: centreMs !== undefined,
    problems,
    ignoredRecords: board.ignored,
    sites,
  };
}

/** Of the records under one name, newest first, those of sites that have not been replaced. */
function currentOf(arrivals: readonly Arrival[]): Arrival[] {
  const [newest] = arrivals;
  const identified = arrivals.filter(({ id }) => id !== null);
  // A box that was last heard before another first was has been replaced by it.
  let replacedUntilMs = -Infinity;
  const current = identified.filter(({ arrivalMs, heartbeat }) => {
    if (arrivalMs === null) return replacedUntilMs === -Infinity;
    const isReplaced = arrivalMs <= replacedUntilMs;
    if (heartbeat) replacedUntilMs = Math.max(replacedUntilMs, arrivalMs - heartbeat.reportingMs);
    return !isReplaced;
  });
  // A node that does not know its id speaks for the site that was last heard under its name.
  return newest.id === null ? [{ ...newest, id: current[0]?.id ?? null }, ...current.slice(1)] : current;
}

function statusOf(arrival: Arrival, nowMs: number | undefined, isInDoubt: boolean): SiteStatus {
  const { name, id, arrivalMs, heartbeat } = arrival;
  const ageMs = arrivalMs === null || nowMs === undefined ? null : Math.max(0, nowMs - arrivalMs);
  const { version = null, uplinkBacklog, downlinkBacklog } = heartbeat ?? {};
  // Fields that have not been checked are not passed on.
  const nodes = (heartbeat?.nodes ?? []).map(({ id, state, disk }) => (
    { id, state, disk: disk && { usedBytes: disk.usedBytes, totalBytes: disk.totalBytes } }
  ));
  const problems = (heartbeat?.problems ?? [UNREADABLE])
    .map(({ kind, severity, summary, nextStep }) => ({ kind, severity, summary, nextStep }));
  const problemCount = Math.max(heartbeat?.problemCount ?? 0, problems.length);
  const shares = nodes.flatMap(({ disk }) => disk?.totalBytes ? [disk.usedBytes / disk.totalBytes] : []);
  const stateOf = (): SiteStatus["state"] => {
    if (ageMs !== null && ageMs > silenceLimitOf(arrival)) return "silent";
    if (problems.some(({ severity }) => severity === "critical")) return "critical";
    if (problemCount > 0) return "warning";
    return ageMs === null || isInDoubt ? "unknown" : "healthy";
  };
  const diskUsed = shares.length > 0 ? Math.max(...shares) : null;
  return {
    name,
    id,
    state: stateOf(),
    ageMs,
    version,
    nodes,
    diskUsed,
    uplinkBacklog,
    downlinkBacklog,
    problemCount,
    problems,
  };
}

function silenceLimitOf({ heartbeat }: Arrival): number {
  return SILENT_AFTER * (heartbeat?.intervalMs ?? MAX_HEARTBEAT_INTERVAL_MS) + DELIVERY_MS;
}

function withProblem(site: SiteStatus, problem: SiteProblem): SiteStatus {
  const state = site.state === "critical" ? "critical" : "warning";
  return { ...site, state, problemCount: site.problemCount + 1, problems: [...site.problems, problem] };
}

const UNREADABLE: SiteProblem = {
  kind: "heartbeat-unreadable",
  severity: "warning",
  summary: "The last record under this site's key is not a heartbeat",
  nextStep: "See who else writes to the topic",
};

function sharedName(count: number): SiteProblem {
  return {
    kind: "name-shared",
    severity: "warning",
    summary: `${count} sites have this name`,
    nextStep: "Give each its own site.name, and then run rivulet fleet forget with this one",
  };
}
