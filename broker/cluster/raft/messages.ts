import type { MetadataRecord } from "../../metadata/records.ts";

/** Records that take effect together or not at all. */
export interface Entry {
  readonly term: number;
  readonly records: readonly MetadataRecord[];
}

/** Stands for the entries before `offset`, the last of which had this term. */
export interface Snapshot extends Entry {
  readonly offset: number;
}

export interface Ballot {
  readonly term: number;
  /** A directory id, like every name of a node in Raft. */
  readonly votedFor: string | null;
}

export type Message =
  /** A trial, Raft's pre-vote, asks about the term after the sender's, and changes nothing. */
  | { kind: "askVote"; term: number; isTrial: boolean; endOffset: number; lastTerm: number }
  | { kind: "vote"; term: number; isTrial: boolean; isGranted: boolean }
  /** `entries` start at `offset`, after one of `priorTerm`. Without any, this is a heartbeat. */
  | { kind: "append"; term: number; offset: number; priorTerm: number; entries: readonly Entry[]; commitOffset: number }
  | { kind: "snapshot"; term: number; snapshot: Snapshot }
  /** Says how far the sender's log durably matches or, if it does not, from where to try again. */
  | { kind: "appended"; term: number; isMatch: boolean; offset: number }
  | { kind: "takeOver"; term: number };

/** In order. A `reply` may be sent only once all the writes before it are durable; a `send` need not wait. */
export type Effect =
  | { kind: "send" | "reply"; to: string; message: Message }
  | Write;

export type Write =
  | { kind: "ballot"; ballot: Ballot }
  | { kind: "truncate"; offset: number }
  | { kind: "entry"; entry: Entry }
  /** With `replacesLog`, the entries after the snapshot go as well. */
  | { kind: "snapshot"; snapshot: Snapshot; replacesLog: boolean };
