import type { Random } from "../../../host/mod.ts";
import type { MetadataRecord } from "../../metadata/records.ts";
import type { Entries } from "./entries.ts";
import type { Ballot, Effect, Message, Snapshot } from "./messages.ts";

/** As shares of the timeout: how long a leader is trusted after its last word, and the pause between trial elections. */
const LEASE_SHARE = 0.6;
const TRIAL_RETRY_SHARE = 0.15;

interface Progress {
  /** Where the next append starts. It runs ahead of the replies, and a mismatch brings it back. */
  nextOffset: number;
  matchOffset: number;
  heardMs: number;
}

type Of<Kind> = Extract<Message, { kind: Kind }>;

/**
 * Raft with pre-vote, check-quorum and snapshots, free of I/O. A node sends its own vote and its own acknowledgement to
 * itself as replies, so that they too count only once they are durable.
 */
export class Raft {
  role: "follower" | "trialCandidate" | "candidate" | "leader" = "follower";
  leader: string | undefined;
  commitOffset: number;
  /** The leader's view of every voter and observer, itself included. */
  readonly progress = new Map<string, Progress>();
  #observers: readonly string[] = [];
  #votes = new Set<string>();
  #effects: Effect[] = [];
  #nowMs = 0;
  #leaderHeardMs = 0;
  #campaignMs = 0;

  constructor(
    readonly self: string,
    private ballot: Ballot,
    readonly log: Entries,
    private readonly timeoutMs: number,
    private readonly random: Random,
  ) {
    this.commitOffset = log.snapshot.offset;
    this.#campaignWithin(0, log.voters.length === 1 ? 0 : TRIAL_RETRY_SHARE);
  }

  get term(): number {
    return this.ballot.term;
  }

  /** A leader with nothing uncommitted, which includes an entry of its own term, has seen all that ever was committed. */
  get isLeaderInCommand(): boolean {
    return this.role === "leader" && this.commitOffset === this.log.endOffset;
  }

  takeEffects(): Effect[] {
    return this.#effects.splice(0);
  }

  /** A leader sends a heartbeat at each call. */
  tick(nowMs: number): void {
    this.#nowMs = nowMs;
    if (this.role === "leader") {
      const isHeard = (id: string) => id === this.self || nowMs - this.progress.get(id)!.heardMs < 2 * this.timeoutMs;
      if (this.#isMajority(isHeard)) this.#replicateToAll();
      else this.#follow(undefined);
    } else if (nowMs >= this.#campaignMs) {
      this.leader = undefined;
      this.#campaign({ isTrial: true });
    }
  }

  /** Spares the wait for a timeout, where the leader's process is known to have ended. */
  leaderHasEnded(): void {
    this.leader = undefined;
    this.#campaignWithin(0, TRIAL_RETRY_SHARE);
  }

  /** The nodes that are sent the log whether or not they vote. */
  setObservers(observers: readonly string[]): void {
    this.#observers = observers;
    if (this.role === "leader") this.#trackMembers();
  }

  propose(records: readonly MetadataRecord[]): void {
    const entry = { term: this.term, records };
    this.log.append(entry);
    this.#effects.push({ kind: "entry", entry });
    this.#trackMembers();
    this.#replicateToAll();
    this.#reply(this.self, { kind: "appended", term: this.term, isMatch: true, offset: this.log.endOffset });
  }

  /** Asks a voter that is up to date, and that `isFit`, to stand for election at once. */
  handOver(isFit: (id: string) => boolean): void {
    const successor = this.log.voters.find((id) =>
      id !== this.self && isFit(id) && this.progress.get(id)?.matchOffset === this.log.endOffset
    );
    if (successor) this.#send(successor, { kind: "takeOver", term: this.term });
  }

  /** Replaces committed entries with their snapshot. */
  compact(snapshot: Snapshot): void {
    this.#effects.push({ kind: "snapshot", snapshot, replacesLog: !this.log.adopt(snapshot) });
  }

  receive(from: string, message: Message): void {
    // The term in a trial, and in its granting, is one that nobody has reached yet.
    const isHypothetical = "isTrial" in message && message.isTrial && (message.kind === "askVote" || message.isGranted);
    if (message.term > this.term && !isHypothetical) {
      this.#cast({ term: message.term, votedFor: null });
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
        if (message.term === this.term) this.#campaign({ isTrial: false });
    }
  }

  #campaign({ isTrial }: { isTrial: boolean }): void {
    if (isTrial) this.#campaignWithin(TRIAL_RETRY_SHARE / 2, TRIAL_RETRY_SHARE * 2);
    else this.#campaignWithin(LEASE_SHARE / 2, 1);
    if (!this.log.voters.includes(this.self)) return;
    const term = this.term + 1;
    if (!isTrial) this.#cast({ term, votedFor: this.self });
    this.role = isTrial ? "trialCandidate" : "candidate";
    this.leader = undefined;
    this.#votes.clear();
    const { endOffset, lastTerm, voters } = this.log;
    for (const id of voters) {
      if (id === this.self) this.#reply(id, { kind: "vote", term, isTrial, isGranted: true });
      else this.#reply(id, { kind: "askVote", term, isTrial, endOffset, lastTerm });
    }
  }

  #onAskVote(from: string, { term, isTrial, endOffset, lastTerm }: Of<"askVote">): void {
    const isUpToDate = (lastTerm - this.log.lastTerm || endOffset - this.log.endOffset) >= 0;
    const hasLeader = this.role === "leader" ||
      (this.leader !== undefined && this.#nowMs - this.#leaderHeardMs < LEASE_SHARE * this.timeoutMs);
    const isFree = isTrial
      ? term > this.term && !hasLeader
      : term === this.term && (this.ballot.votedFor ?? from) === from;
    const isGranted = isUpToDate && isFree;
    if (isGranted && !isTrial) this.#cast({ term, votedFor: from });
    // Standing against the one just backed would split the vote.
    if (isGranted) this.#campaignWithin(isTrial ? LEASE_SHARE / 3 : LEASE_SHARE, isTrial ? LEASE_SHARE : 1);
    this.#reply(from, { kind: "vote", term: isGranted ? term : this.term, isTrial, isGranted });
  }

  #onVote(from: string, { term, isTrial, isGranted }: Of<"vote">): void {
    const isAwaited = isTrial
      ? this.role === "trialCandidate" && term === this.term + 1
      : this.role === "candidate" && term === this.term;
    if (!isAwaited || !isGranted) return;
    this.#votes.add(from);
    if (!this.#isMajority((id) => this.#votes.has(id))) return;
    if (isTrial) return this.#campaign({ isTrial: false });
    this.role = "leader";
    this.leader = this.self;
    this.#trackMembers();
    // Entries of earlier terms become committed only by way of one from this term.
    this.propose([]);
  }

  #onLeaderMessage(from: string, message: Of<"append" | "snapshot">): void {
    const answer = (isMatch: boolean, offset: number) =>
      this.#reply(from, { kind: "appended", term: this.term, isMatch, offset });
    if (message.term < this.term) return answer(false, 0);
    this.#follow(from);

    if (message.kind === "snapshot") {
      const { snapshot } = message;
      if (snapshot.offset > this.commitOffset) {
        this.compact(snapshot);
        this.commitOffset = snapshot.offset;
      }
      return answer(true, snapshot.offset);
    }

    // What is committed here matches every later leader's log.
    if (message.offset > this.commitOffset && this.log.termBefore(message.offset) !== message.priorTerm) {
      return answer(false, this.commitOffset);
    }
    for (const [i, entry] of message.entries.entries()) {
      const offset = message.offset + i;
      if (offset < this.commitOffset || this.log.termBefore(offset + 1) === entry.term) continue;
      if (offset < this.log.endOffset) {
        this.log.truncate(offset);
        this.#effects.push({ kind: "truncate", offset });
      }
      this.log.append(entry);
      this.#effects.push({ kind: "entry", entry });
    }
    const matchOffset = message.offset + message.entries.length;
    this.commitOffset = Math.max(this.commitOffset, Math.min(message.commitOffset, matchOffset));
    answer(true, matchOffset);
  }

  #onAppended(from: string, { term, isMatch, offset }: Of<"appended">): void {
    const progress = this.progress.get(from);
    if (!progress || term !== this.term) return;
    progress.heardMs = this.#nowMs;
    if (!isMatch) {
      progress.nextOffset = offset;
      return this.#replicateTo(from, progress);
    }
    progress.matchOffset = Math.max(progress.matchOffset, offset);
    const matches = this.log.voters.map((id) => this.progress.get(id)!.matchOffset).sort((a, b) => b - a);
    const agreedOffset = matches[matches.length >> 1];
    if (agreedOffset > this.commitOffset && this.log.termBefore(agreedOffset) === this.term) {
      this.commitOffset = agreedOffset;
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

  #isMajority(counts: (id: string) => boolean): boolean {
    return this.log.voters.filter(counts).length > this.log.voters.length / 2;
  }

  #cast(ballot: Ballot): void {
    this.ballot = ballot;
    this.#effects.push({ kind: "ballot", ballot });
  }

  #send(to: string, message: Message): void {
    this.#effects.push({ kind: "send", to, message });
  }

  #reply(to: string, message: Message): void {
    this.#effects.push({ kind: "reply", to, message });
  }
}
