/** The HTTP API as the console uses it. docs/http.md describes the routes. */
import type { Vitals as NodeVitals } from "../../../status/vitals.ts";

export type { Problem } from "../../../base/problem.ts";
export type { ClusterStatus } from "../../../status/cluster_status.ts";
export type { NodeStatus, PartitionStatus } from "../../../status/cluster_view.ts";
export type { DiskUse as Disk } from "../../../status/disks.ts";
export type { Flow as Traffic } from "../../../base/traffic.ts";
export type { UplinkStatus } from "../../../uplink/status.ts";

export type { DownlinkStatus } from "../../../downlink/status.ts";
export type { FleetStatus, SiteStatus } from "../../../fleet/judge.ts";

/** The status of what this site does not have. */
export interface Off {
  readonly state: "off";
}

export interface Identity {
  readonly user: string | null;
  readonly site: string | null;
  readonly version: string;
  readonly has_fleet: boolean;
}

export interface Vitals {
  readonly nodes: readonly NodeVitals[];
}

/** Offsets and size are null while the leader does not answer. */
export interface Partition {
  readonly partition: number;
  readonly leader: number;
  readonly replicas: readonly { broker: number; leader: boolean; in_sync: boolean }[];
  readonly beginning_offset: number | null;
  readonly end_offset: number | null;
  readonly size_bytes: number | null;
  /** The offsets that were skipped after a loss. */
  readonly gap?: { readonly beginning_offset: number; readonly end_offset: number };
}

export interface Topic {
  readonly name: string;
  readonly partitions: readonly Partition[];
  readonly configs?: Readonly<Record<string, string | null>>;
  readonly own_configs?: readonly string[];
  readonly fixed_configs?: readonly string[];
  readonly inert_configs?: readonly string[];
  readonly is_copy?: boolean;
}

export interface Group {
  readonly group: string;
  readonly type: string;
  readonly state: string;
  readonly lag: number | null;
  /** The first few. */
  readonly topics: readonly string[];
  readonly topic_count: number;
  readonly members: readonly { id: string; client_id: string; host: string }[];
  readonly http_readers: number;
  readonly partitions: readonly {
    topic: string;
    partition: number;
    offset: number;
    end_offset: number | null;
    lag: number | null;
  }[];
  readonly uncommitted?: readonly { topic: string; partition_count: number; lag: number | null }[];
}

/** A long list leaves the partitions out. */
export type ListedGroup = Omit<Group, "partitions"> & { readonly partitions: Group["partitions"] | null };

export interface Groups {
  readonly groups: readonly ListedGroup[];
  readonly complete: boolean;
}

export type Query = Readonly<Record<string, string | number | undefined>>;

export const UNREACHABLE = 0;
/** Longer than the broker waits for a new leader, so that its own explanation comes first. */
const TIMEOUT_MS = 15_000;

export class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Relative to the page, so that a proxy may serve the broker under a prefix. */
export function urlOf(path: string, query: Query = {}): string {
  const url = new URL(path, location.origin + location.pathname);
  for (const [name, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(name, `${value}`);
  return url.href;
}

export function topicPath(topic: string): string {
  return `topics/${encodeURIComponent(topic)}`;
}

/** Throws only `ApiError`. */
export function post<Reply = void>(path: string, body: object = {}): Promise<Reply> {
  return request(urlOf(path), { method: "POST", body: JSON.stringify(body) });
}

/** Throws only `ApiError`. */
export async function request<Reply>(url: string, init: RequestInit = {}): Promise<Reply> {
  const signal = AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...init.signal ? [init.signal] : []]);
  let response, reply;
  try {
    response = await fetch(url, { ...init, signal, cache: "no-store" });
    reply = response.status === 204 ? undefined : await response.json();
  } catch {
    const doubt = init.method ? ", so this may or may not have been done" : "";
    throw new ApiError(UNREACHABLE, `This node did not answer${doubt}`);
  }
  if (!response.ok) throw new ApiError(response.status, reply.message);
  return reply;
}
