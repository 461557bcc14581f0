import { whenAborted } from "../../host/async.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import type { Services } from "../services.ts";
import { bytesToCache, FetchSession, type PartitionName, type Wanted } from "./fetch_session.ts";

const INITIAL_EPOCH = 0;
const FINAL_EPOCH = -1;
const MAX_ID = 0x7fffffff;
/** Of the share for replies. */
const MAX_FRACTION = 1 / 2;
/** As in Kafka, a session gives way to another only once it has been unused for this long. */
const EVICTION_MS = 120_000;

export interface SessionRequest {
  readonly id: number;
  readonly epoch: number;
  readonly usesTopicIds: boolean;
  readonly wanted: readonly Wanted[];
  readonly forgotten: readonly PartitionName[];
}

interface Slot {
  readonly session: FetchSession;
  readonly resources: Disposable;
  lastUsedMs: number;
}

/**
 * The node's fetch sessions. Each belongs to the connection that opened it, which has one at most. So no other principal
 * can use or close it, and it ends with its client. A connection is known by the signal of its end.
 */
export class FetchSessionCache {
  readonly #slots = new Map<AbortSignal, Slot>();
  #bytes = 0;
  #lastId = 0;

  constructor(private readonly services: Pick<Services, "host" | "memory" | "metadata" | "replicas">) {}

  get count(): number {
    return this.#slots.size;
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** Returns the session, updated, or else the error for the client, or nothing if the request is served without one. */
  enter(connection: AbortSignal, request: SessionRequest): FetchSession | ErrorCode | undefined {
    const slot = this.#slots.get(connection);
    if (request.epoch === INITIAL_EPOCH) return this.#open(connection, request);
    const isKnown = slot?.session.id === request.id;
    if (request.epoch === FINAL_EPOCH) return isKnown ? void this.#close(connection) : undefined;
    if (!isKnown) return ErrorCode.FetchSessionIdNotFound;
    const { session } = slot;
    if (request.epoch !== session.epoch) return ErrorCode.InvalidFetchSessionEpoch;
    if (request.usesTopicIds !== session.usesTopicIds) return ErrorCode.FetchSessionTopicIdError;
    this.#update(slot, request);
    if (!session.isEmpty && this.#makeRoom(0)) return session;
    this.#close(connection);
    return session.isEmpty ? undefined : ErrorCode.FetchSessionIdNotFound;
  }

  #open(connection: AbortSignal, request: SessionRequest): FetchSession | undefined {
    this.#close(connection);
    if (connection.aborted || !this.#makeRoom(bytesToCache(request.wanted))) return undefined;
    this.#lastId = this.#lastId % MAX_ID + 1;
    const resources = new DisposableStack();
    const session = resources.use(new FetchSession(this.#lastId, request.usesTopicIds));
    const { metadata, replicas } = this.services;
    let { acls } = metadata.image;
    resources.use(replicas.onChange((changed) => {
      if (acls === metadata.image.acls) return session.review(changed);
      acls = metadata.image.acls;
      session.reviewSoon();
    }));
    resources.use(whenAborted(connection, () => this.#close(connection)));
    const slot = { session, resources, lastUsedMs: 0 };
    this.#slots.set(connection, slot);
    this.#update(slot, { ...request, forgotten: [] });
    return session;
  }

  #update(slot: Slot, { wanted, forgotten }: SessionRequest): void {
    const { session } = slot;
    slot.lastUsedMs = this.services.host.clock.monotonicMs();
    const { bytes } = session;
    session.update(wanted, forgotten, slot.lastUsedMs);
    this.#count(session.bytes - bytes);
  }

  #count(bytes: number): void {
    this.#bytes += bytes;
    this.services.memory.shares.replies.take(bytes);
  }

  /** Evicts unused sessions as far as needed, and returns whether there is room. */
  #makeRoom(bytes: number): boolean {
    const hasRoom = () => this.#bytes + bytes <= MAX_FRACTION * this.services.memory.shares.replies.limitBytes;
    if (hasRoom()) return true;
    const staleMs = this.services.host.clock.monotonicMs() - EVICTION_MS;
    for (const [connection, { session, lastUsedMs }] of this.#slots) {
      if (lastUsedMs < staleMs && !session.isWaiting) this.#close(connection);
      if (hasRoom()) return true;
    }
    return false;
  }

  #close(connection: AbortSignal): void {
    const slot = this.#slots.get(connection);
    if (!slot) return;
    this.#slots.delete(connection);
    this.#count(-slot.session.bytes);
    slot.resources[Symbol.dispose]();
  }
}
