import * as is from "../base/shape.ts";
import { MetadataRecord } from "../metadata/records.ts";

/** Records that take effect together or not at all. */
export const Entry = is.object({
  term: is.natural,
  records: is.array(MetadataRecord),
  /**
   * The incarnation of the leader that proposed it, from version 2 on. Term and offset alone do not tell two entries apart
   * once a voter has gone back in time, since it lets a term be won twice.
   */
  author: is.optional(is.string),
  /** Set if it was proposed before all the entries ahead of it were committed, as only a merge of two histories is. */
  isEarly: is.optional(is.boolean),
});
export type Entry = is.Infer<typeof Entry>;

/** Stands for the entries before `offset`, the last of which had this term. */
export const Snapshot = is.object({
  ...Entry.fields,
  offset: is.natural,
  /** The latest runs of entries by one author, each with the offset at which it starts. */
  authors: is.optional(is.array(is.object({ offset: is.natural, author: is.optional(is.string) }))),
});
export type Snapshot = is.Infer<typeof Snapshot>;

export interface Ballot {
  readonly term: number;
  /** A directory id, like every name of a node in Raft. */
  readonly votedFor: string | null;
}

export const Message = is.kinds({
  /** A trial, Raft's pre-vote, asks about the term after the sender's, and changes nothing. */
  askVote: { term: is.natural, isTrial: is.boolean, endOffset: is.natural, lastTerm: is.natural },
  vote: { term: is.natural, isTrial: is.boolean, isGranted: is.boolean },
  /** `entries` start at `offset`, after one of `priorTerm`. Without any, this is a heartbeat. */
  append: {
    term: is.natural,
    offset: is.natural,
    priorTerm: is.natural,
    priorAuthor: is.optional(is.string),
    /** The sender's incarnation. */
    author: is.optional(is.string),
    entries: is.array(Entry),
    commitOffset: is.natural,
  },
  snapshot: { term: is.natural, snapshot: Snapshot },
  /** Says how far the sender's log durably matches or, if it does not, from where to try again. */
  appended: { term: is.natural, isMatch: is.boolean, offset: is.natural },
  takeOver: { term: is.natural },
});
export type Message = is.Infer<typeof Message>;

/** In order. A `reply` may be sent only once all the writes before it are durable; a `send` need not wait. */
export type Effect =
  | { kind: "send" | "reply"; to: string; message: Message }
  | Write;

export type Write =
  | { kind: "ballot"; ballot: Ballot }
  | { kind: "truncate"; offset: number }
  | { kind: "entry"; entry: Entry }
  | { kind: "commit"; offset: number }
  /** With `replacesLog`, the entries after the snapshot go as well. */
  | { kind: "snapshot"; snapshot: Snapshot; replacesLog: boolean };
