import * as is from "../base/shape.ts";

/** All that Raft needs to know of a record: one of kind `voters` changes who votes. */
export interface RaftRecord {
  readonly kind: string;
  readonly voters?: readonly string[];
}

/** Records that take effect together or not at all. */
const entryShape = <R>(record: is.Shape<R>) =>
  is.object({
    term: is.natural,
    records: is.array(record),
    /**
     * The incarnation of the leader that proposed it, from version 2 on. Term and offset alone do not tell two entries apart
     * once a voter has gone back in time, since it lets a term be won twice.
     */
    author: is.optional(is.string),
    /** Set if it was proposed before all the entries ahead of it were committed, as only a merge of two histories is. */
    isEarly: is.optional(is.boolean),
  });
export type Entry<R> = is.Infer<ReturnType<typeof entryShape<R>>>;

/** Stands for the entries before `offset`, the last of which had this term. */
export const snapshotShape = <R>(record: is.Shape<R>) =>
  is.object({
    ...entryShape(record).fields,
    offset: is.natural,
    /** The latest runs of entries by one author, each with the offset at which it starts. */
    authors: is.optional(is.array(is.object({ offset: is.natural, author: is.optional(is.string) }))),
  });
export type Snapshot<R> = is.Infer<ReturnType<typeof snapshotShape<R>>>;

export interface Ballot {
  readonly term: number;
  /** A directory id, like every name of a node in Raft. */
  readonly votedFor: string | null;
}

export const messageShape = <R>(record: is.Shape<R>) =>
  is.kinds({
    /** `isTrial` is the wire's name for a pre-vote, which asks about the term after the sender's and changes nothing. */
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
      entries: is.array(entryShape(record)),
      commitOffset: is.natural,
    },
    snapshot: { term: is.natural, snapshot: snapshotShape(record) },
    /** Says how far the sender's log durably matches or, if it does not, from where to try again. */
    appended: { term: is.natural, isMatch: is.boolean, offset: is.natural },
    takeOver: { term: is.natural },
  });
export type Message<R> = is.Infer<ReturnType<typeof messageShape<R>>>;

/** In order. A `reply` may be sent only once all the writes before it are durable; a `send` need not wait. */
export type Effect<R> =
  | { kind: "send" | "reply"; to: string; message: Message<R> }
  | Write<R>;

export type Write<R> =
  | { kind: "ballot"; ballot: Ballot }
  | { kind: "truncate"; offset: number }
  | { kind: "entry"; entry: Entry<R> }
  | { kind: "commit"; offset: number }
  /** With `replacesLog`, the entries after the snapshot go as well. */
  | { kind: "snapshot"; snapshot: Snapshot<R>; replacesLog: boolean };
