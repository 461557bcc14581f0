/**
 * The problems that a site reports to its operator. The command line, HTTP, the console and the metrics all show one list of
 * them, and tell them apart by `kind`, never by their text.
 *
 * base/ holds what every layer of the broker may use, and knows none of them. `problems.ts` collects a node's problems,
 * `losses.ts` and `loss_outbox.ts` merge and store its losses, `meters.ts` counts for the metrics, `request_memory.ts` bounds
 * the memory of incoming requests, and `shape.ts` checks the JSON that peers send.
 */

/** A condition is true now, and leaves the list by itself once it is not. */
export const CONDITION_KINDS = [
  "not-ready",
  "node-down",
  "node-waiting",
  "node-silent",
  "partitions-offline",
  "partitions-read-only",
  "under-replicated",
  "disk-full",
  "disk-nearly-full",
  "set-aside",
  "disk-offline",
  "disk-not-mounted",
  "memory-full",
  "slow-disk",
  "slow-replica",
  "link-cut",
  "client-ahead",
  "name-lookup",
  "peer-refused",
  "wrong-secret",
  "old-secret",
  "rival-cluster",
  "nodes-differ",
  "certificate-expiring",
  "certificate-rejected",
  "uplink-down",
  "uplink-held-up",
  "uplink-unconfirmed",
  "uplink-cloned",
  "uplink-retention-unknown",
  "downlink-down",
  "downlink-held-up",
  "clock-wrong",
  "other",
] as const;

/** A loss has happened. It is stored, and stays in the list until it is acknowledged or its records are resent. */
export const LOSS_KINDS = [
  "damaged-records",
  "partition-lost",
  "unclean-election",
  "restored-directory",
  "diverged-history",
  "dead-letters",
  "unforwarded-records",
  "downlink-gap",
  "downlink-recopied",
  "given-up-records",
  "possible-duplicates",
] as const;

export type ConditionKind = typeof CONDITION_KINDS[number];
export type LossKind = typeof LOSS_KINDS[number];

/** Its texts are sentences without a final period, and never hold a secret. */
export interface Problem {
  readonly kind: ConditionKind | LossKind;
  /** Critical where records are refused, unreadable or lost. */
  readonly severity: "critical" | "warning";
  readonly nodeId?: number;
  readonly topic?: string;
  /** What is wrong. */
  readonly summary: string;
  /** What that means for the site, in words for somebody who does not know Kafka. */
  readonly effect: string;
  /** What to do, the harmless step first. */
  readonly nextStep: string;
  /** Set for a loss. */
  readonly loss?: LossFigures;
}

/** One event, as told by whoever found it. */
export interface LossReport {
  readonly kind: LossKind;
  /** Left out where no one topic is concerned. */
  readonly topic?: string;
  readonly partition?: number;
  /** Null where nobody can tell how many. */
  readonly records: number | null;
  readonly summary: string;
}

export interface LossFigures {
  /** Changes whenever an event is added, so that to acknowledge by id covers only what was seen. */
  readonly id: string;
  readonly events: number;
  /** Null if the count of any event is unknown. */
  readonly records: number | null;
  /** The first few partitions that were affected. */
  readonly partitions: readonly number[];
  /** By the wall clock of the node that found the latest event. */
  readonly lastMs: number;
}

/** All the events of one kind in one topic, with the summary of the latest. */
export interface Loss extends LossFigures {
  readonly kind: LossKind;
  readonly topic?: string;
  /** Set if one node found them all. */
  readonly nodeId?: number;
  readonly summary: string;
}

/** Losses that one node has found, which it may have to send more than once. */
export interface LossBatch {
  readonly id: string;
  readonly losses: readonly Loss[];
}

/** What the parts of a node need in order to tell of problems. */
export interface ProblemSink {
  /**
   * Adds a source of this node's conditions. It is asked at every status, scrape and probe, so it must be cheap. A
   * condition that names no node is shown as this node's.
   */
  watch(conditions: () => readonly Problem[]): Disposable;
  /** Resolves once the loss is durable on this node. Wait for that before destroying the evidence. */
  reportLoss(report: LossReport): Promise<void>;
}

/** For where there is room for only one line, such as the log. */
export function lineOf({ summary, nextStep }: Problem): string {
  return `${summary}; ${asClause(nextStep)}`;
}

/** Makes a sentence fit to continue another. */
export function asClause(sentence: string): string {
  return sentence.replace(/^[A-Z](?=[a-z])/, (initial) => initial.toLowerCase());
}
