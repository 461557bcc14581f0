/**
 * Raft, for any kind of record. `Raft` only decides: it takes messages and the time, and returns `Effect`s for its driver.
 * `Entries` is its log in memory, and `RaftStore` the same on disk. The driver must carry out the effects in order, and send
 * a `reply` only once the writes before it are durable.
 */
import type { Random } from "../../host/mod.ts";
import { areDifferent, authorIn, type Entries } from "./entries.ts";
import type { Ballot, Effect, Entry, Message, RaftRecord, Snapshot } from "./messages.ts";
import { invariant } from "../../host/invariant.ts";

/** As shares of the timeout: how long a leader is trusted after its last message, and the pause between pre-votes. */
const LEASE_SHARE = 0.6;
const PRE_VOTE_RETRY_SHARE = 0.15;

interface Progress {
  /** Where the next append starts. It runs ahead of the replies, and a mismatch brings it back. */
  nextOffset: number;
  matchOffset: number;
  heardMs: number;
}

type Of<R, Kind> = Extract<Message<R>, { kind: Kind }>;

/**
 * Raft with pre-vote, check-quorum and snapshots, free of I/O. A node sends its own vote and its own acknowledgement to
 * itself as replies, so that they too count only once they are durable.
 *
 * Raft trusts voters to remember, which one that is restored from a backup does not. So a follower checks that its
 * leader has what it knows to be committed. If not it takes nothing from that leader until it is told to `abandon` its log.
 */
export class Raft<R extends RaftRecord> {
  role: "follower" | "preCandidate" | "candidate" | "leader" = "follower";
  leader: string | undefined;
  commitOffset: number;
  /** The nodes whose log lacked something that is committed here when they last led, and in which term. They get no vote. */
  readonly #divergent = new Map<string, number>();
  /** The leader's view of every voter and observer, itself included. */
  readonly progress = new Map<string, Progress>();
  #observers: readonly string[] = [];
  #votes = new Set<string>();
  #effects: Effect<R>[] = [];
  #nowMs = 0;
  #leaderHeardMs = 0;
  #campaignMs = 0;

  constructor(
    readonly self: string,
    private readonly incarnation: string,
    private ballot: Ballot,
    readonly log: Entries<R>,
    knownCommitOffset: number,
    private readonly timeoutMs: number,
    private readonly random: Random,
  ) {
    this.commitOffset = Math.max(log.snapshot.offset, knownCommitOffset);
    this.#campaignWithin(0, log.voters.length === 1 ? 0 : PRE_VOTE_RETRY_SHARE);
  }

  get term(): number {
    return this.ballot.term;
  }

  get votedFor(): string | null {
    return this.ballot.votedFor;
  }

  /** A leader with nothing uncommitted, which includes an entry of its own term, has seen all that ever was committed. */
  get isActiveLeader(): boolean {
    return this.role === "leader" && this.commitOffset === this.log.endOffset;
  }

  /** Whether the leader lacks something that is committed here. */
  get hasDiverged(): boolean {
    return this.leader !== undefined && this.#divergent.get(this.leader) === this.term;
  }

  /** The nodes that get no vote, since they lacked something that is committed here. */
  get divergentNodes(): string[] {
    return [...this.#divergent.keys()];
  }

  /** Lets a node that no longer leads be elected again, so that it has another chance to merge. */
  reconsider(id: string): void {
    if (id !== this.leader) this.#divergent.delete(id);
  }

  isMajority(counts: (id: string) => boolean): boolean {
    return this.log.voters.filter(counts).length > this.log.voters.length / 2;
  }

  takeEffects(): Effect<R>[] {
    return this.#effects.splice(0);
  }

  /** A leader sends a heartbeat at each call. */
  tick(nowMs: number): void {
    this.#nowMs = nowMs;
    if (this.role === "leader") {
      const isHeard = (id: string) => id === this.self || nowMs - this.progress.get(id)!.heardMs < 2 * this.timeoutMs;
      if (this.isMajority(isHeard)) this.#replicateToAll();
      else this.#follow(undefined);
    } else if (nowMs >= this.#campaignMs) {
      this.leader = undefined;
      this.#campaign({ isPreVote: true });
    }
  }

  /** Spares the wait for a timeout, where the leader's process is known to have ended. */
  leaderHasEnded(): void {
    this.leader = undefined;
    this.#campaignWithin(0, PRE_VOTE_RETRY_SHARE);
  }

  /** The nodes that are sent the log whether or not they vote. */
  setObservers(observers: readonly string[]): void {
    this.#observers = observers;
    if (this.role === "leader") this.#trackMembers();
  }

  propose(records: readonly R[], marks?: Pick<Entry<R>, "isEarly">): void {
    invariant(this.role === "leader", "A node that does not lead has proposed a Raft entry");
    const entry = { term: this.term, records, author: this.incarnation, ...marks };
    this.log.append(entry);
    this.#effects.push({ kind: "entry", entry });
    this.#trackMembers();
    this.#replicateToAll();
    this.#reply(this.self, { kind: "appended", term: this.term, isMatch: true, offset: this.log.endOffset });
  }

  /** Transfers leadership: asks a voter that is up to date, and that `isFit`, to stand for election at once. */
  transferLeadership(isFit: (id: string) => boolean): void {
    const successor = this.log.voters.find((id) =>
      id !== this.self && isFit(id) && this.progress.get(id)?.matchOffset === this.log.endOffset
    );
    if (successor) this.#send(successor, { kind: "takeOver", term: this.term });
  }

  /** Replaces committed entries with their snapshot. */
  compact(snapshot: Snapshot<R>): void {
    this.#effects.push({ kind: "snapshot", snapshot, replacesLog: !this.log.adopt(snapshot) });
  }

  /** Gives up the whole log, committed or not, for the snapshot of a leader that has merged it into its own. */
  abandon(snapshot: Snapshot<R>): void {
    this.log.adopt(snapshot, { mayContinue: false });
    this.#effects.push({ kind: "snapshot", snapshot, replacesLog: true });
    this.commitOffset = snapshot.offset;
    this.#divergent.clear();
    this.#follow(undefined);
  }

  receive(from: string, message: Message<R>): void {
    // The term in a pre-vote, and in its granting, is one that nobody has reached yet.
    const isHypothetical = "isTrial" in message && message.isTrial && (message.kind === "askVote" || message.isGranted);
    if (message.term > this.term && !isHypothetical) {
      this.#saveBallot({ term: message.term, votedFor: null });
      this.#follow(undefined);
    }
    switch (message.kind) {
      case "askVote":
        return this.#onAskVote(from, message);
      case "vote":
        return this.#onVote(from, message);
      case "append":
      case "snapshot":
        return this.#onLeaderMessage(from, message);
      case "appended":
        return this.#onAppended(from, message);
      case "takeOver":
        if (message.term === this.term) this.#campaign({ isPreVote: false });
    }
  }

  #campaign({ isPreVote }: { isPreVote: boolean }): void {
    if (isPreVote) this.#campaignWithin(PRE_VOTE_RETRY_SHARE / 2, PRE_VOTE_RETRY_SHARE * 2);
    else this.#campaignWithin(LEASE_SHARE / 2, 1);
    if (!this.log.voters.includes(this.self)) return;
    const term = this.term + 1;
    if (!isPreVote) this.#saveBallot({ term, votedFor: this.self });
    this.role = isPreVote ? "preCandidate" : "candidate";
    this.leader = undefined;
    this.#votes.clear();
    const { endOffset, lastTerm, voters } = this.log;
    for (const id of voters) {
      if (id === this.self) this.#reply(id, { kind: "vote", term, isTrial: isPreVote, isGranted: true });
      else this.#reply(id, { kind: "askVote", term, isTrial: isPreVote, endOffset, lastTerm });
    }
  }

  #onAskVote(from: string, { term, isTrial: isPreVote, endOffset, lastTerm }: Of<R, "askVote">): void {
    const isUpToDate = (lastTerm - this.log.lastTerm || endOffset - this.log.endOffset) >= 0;
    const hasLeader = this.role === "leader" ||
      (this.leader !== undefined && this.#nowMs - this.#leaderHeardMs < LEASE_SHARE * this.timeoutMs);
    const isFree = isPreVote
      ? term > this.term && !hasLeader
      : term === this.term && (this.ballot.votedFor ?? from) === from;
    const isGranted = isUpToDate && isFree && !this.#divergent.has(from);
    if (isGranted && !isPreVote) this.#saveBallot({ term, votedFor: from });
    // Campaigning against the candidate that just got this vote would split the vote.
    if (isGranted) this.#campaignWithin(isPreVote ? LEASE_SHARE / 3 : LEASE_SHARE, isPreVote ? LEASE_SHARE : 1);
    this.#reply(from, { kind: "vote", term: isGranted ? term : this.term, isTrial: isPreVote, isGranted });
  }

  #onVote(from: string, { term, isTrial: isPreVote, isGranted }: Of<R, "vote">): void {
    const isAwaited = isPreVote
      ? this.role === "preCandidate" && term === this.term + 1
      : this.role === "candidate" && term === this.term;
    if (!isAwaited || !isGranted) return;
    this.#votes.add(from);
    if (!this.isMajority((id) => this.#votes.has(id))) return;
    if (isPreVote) return this.#campaign({ isPreVote: false });
    this.role = "leader";
    this.leader = this.self;
    this.#trackMembers();
    // Entries of earlier terms become committed only by way of one from this term.
    this.propose([]);
  }

  #onLeaderMessage(from: string, message: Of<R, "append" | "snapshot">): void {
    const answer = (isMatch: boolean, offset: number) =>
      this.#reply(from, { kind: "appended", term: this.term, isMatch, offset });
    if (message.term < this.term) return answer(false, 0);
    this.#follow(from);
    if (this.#lacksCommitted(message)) this.#divergent.set(from, this.term);
    if (this.hasDiverged) return;
    this.#divergent.delete(from);

    if (message.kind === "snapshot") {
      const { snapshot } = message;
      if (snapshot.offset > this.commitOffset) {
        this.compact(snapshot);
        this.#commit(snapshot.offset);
      }
      return answer(true, snapshot.offset);
    }

    // What is committed here matches every later leader's log.
    if (message.offset > this.commitOffset && !this.log.holds(message.offset, message.priorTerm, message.priorAuthor)) {
      return answer(false, this.commitOffset);
    }
    for (const [i, entry] of message.entries.entries()) {
      const offset = message.offset + i;
      if (offset < this.commitOffset || this.log.holds(offset + 1, entry.term, entry.author)) continue;
      if (offset < this.log.endOffset) {
        this.log.truncate(offset);
        this.#effects.push({ kind: "truncate", offset });
      }
      this.log.append(entry);
      this.#effects.push({ kind: "entry", entry });
    }
    const matchOffset = message.offset + message.entries.length;
    this.#commit(Math.min(message.commitOffset, matchOffset));
    answer(true, matchOffset);
  }

  /** Whether the message shows that its sender's log has another entry, or none, in place of the last one committed here. */
  #lacksCommitted(message: Of<R, "append" | "snapshot">): boolean {
    const { commitOffset } = this;
    const own = this.log.authorBefore(commitOffset);
    if (message.kind === "snapshot") {
      return commitOffset <= message.snapshot.offset && areDifferent(own, authorIn(message.snapshot, commitOffset));
    }
    const { offset, priorAuthor, entries, author } = message;
    // An append reaches to the end of its sender's log. One that is late may lack only what that leader wrote afterwards.
    const authors = [priorAuthor, ...entries.map((entry) => entry.author), author];
    return offset <= commitOffset && areDifferent(own, authors[Math.min(commitOffset - offset, authors.length - 1)]);
  }

  #commit(offset: number): void {
    if (offset <= this.commitOffset) return;
    this.commitOffset = offset;
    this.#effects.push({ kind: "commit", offset });
  }

  #onAppended(from: string, { term, isMatch, offset }: Of<R, "appended">): void {
    const progress = this.progress.get(from);
    if (!progress || term !== this.term) return;
    progress.heardMs = this.#nowMs;
    if (!isMatch) {
      progress.nextOffset = Math.min(offset, this.log.endOffset);
      progress.matchOffset = Math.min(progress.matchOffset, offset);
      return this.#replicateTo(from, progress);
    }
    progress.matchOffset = Math.max(progress.matchOffset, offset);
    const matches = this.log.voters.map((id) => this.progress.get(id)!.matchOffset).sort((a, b) => b - a);
    const agreedOffset = matches[matches.length >> 1];
    if (agreedOffset > this.commitOffset && this.log.termBefore(agreedOffset) === this.term) {
      this.#commit(agreedOffset);
      this.#replicateToAll();
    }
  }

  #replicateToAll(): void {
    for (const [id, progress] of this.progress) if (id !== this.self) this.#replicateTo(id, progress);
  }

  #replicateTo(id: string, progress: Progress): void {
    const { log, term, commitOffset } = this;
    if (progress.nextOffset < log.snapshot.offset) this.#send(id, { kind: "snapshot", term, snapshot: log.snapshot });
    const offset = Math.max(progress.nextOffset, log.snapshot.offset);
    this.#send(id, {
      kind: "append",
      term,
      offset,
      priorTerm: log.termBefore(offset)!,
      priorAuthor: log.authorBefore(offset),
      author: this.incarnation,
      entries: log.slice(offset),
      commitOffset,
    });
    progress.nextOffset = log.endOffset;
  }

  #trackMembers(): void {
    const members = new Set([this.self, ...this.log.voters, ...this.#observers]);
    for (const id of this.progress.keys()) if (!members.has(id)) this.progress.delete(id);
    for (const id of members) {
      if (this.progress.has(id)) continue;
      const progress = { nextOffset: this.log.endOffset, matchOffset: 0, heardMs: this.#nowMs };
      this.progress.set(id, progress);
      if (id !== this.self) this.#replicateTo(id, progress);
    }
  }

  #follow(leader: string | undefined): void {
    this.role = "follower";
    this.leader = leader;
    this.#leaderHeardMs = this.#nowMs;
    this.progress.clear();
    this.#campaignWithin(LEASE_SHARE, 1);
  }

  #campaignWithin(leastShare: number, mostShare: number): void {
    this.#campaignMs = this.#nowMs + this.timeoutMs * (leastShare + this.random.fraction() * (mostShare - leastShare));
  }

  #saveBallot(ballot: Ballot): void {
    this.ballot = ballot;
    this.#effects.push({ kind: "ballot", ballot });
  }

  #send(to: string, message: Message<R>): void {
    this.#effects.push({ kind: "send", to, message });
  }

  #reply(to: string, message: Message<R>): void {
    this.#effects.push({ kind: "reply", to, message });
  }
}
