/** Share sessions: each numbers one member's requests to this node, and lasts as long as the connection that opened it. */
import { whenAborted } from "../../host/async.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { ShareConsumer } from "../access/share/share_consumer.ts";
import type { Services } from "../services.ts";

export const OPENING_EPOCH = 0;
export const CLOSING_EPOCH = -1;
const MAX_EPOCH = 0x7fffffff;
const MAX_MEMBER_ID_LENGTH = 36;
const SESSION_BYTES = 1024;

export interface SessionRequest {
  readonly groupId: string | null;
  readonly memberId: string | null;
  readonly shareSessionEpoch: number;
}

interface ShareSession {
  readonly consumer: ShareConsumer;
  nextEpoch: number;
  connection?: Disposable;
}

export class ShareSessions {
  readonly #sessions = new Map<string, ShareSession>();

  constructor(private readonly services: Services) {}

  /** A member that opens its session anew names its partitions again, and keeps the records that it holds. */
  open(request: SessionRequest, ended: AbortSignal): ShareConsumer {
    const key = keyOf(request);
    const session = this.#sessions.get(key) ?? this.#add(key, request);
    const { consumer } = session;
    for (const id of consumer.wanted) consumer.forget(id);
    session.nextEpoch = 1;
    session.connection?.[Symbol.dispose]();
    session.connection = whenAborted(ended, () => this.close(consumer));
    if (consumer.isClosed) throw notFound();
    return consumer;
  }

  /** For every later request. After one with `CLOSING_EPOCH`, call `close`. */
  resume(request: SessionRequest): ShareConsumer {
    const { shareSessionEpoch: epoch } = request;
    const session = this.#sessions.get(keyOf(request));
    if (epoch === OPENING_EPOCH) {
      throw new KafkaError(ErrorCode.InvalidShareSessionEpoch, "Only a fetch opens a session");
    }
    if (!session) throw notFound();
    if (epoch !== CLOSING_EPOCH && epoch !== session.nextEpoch) {
      throw new KafkaError(ErrorCode.InvalidShareSessionEpoch, `Epoch ${session.nextEpoch} is next, not ${epoch}`);
    }
    session.nextEpoch = session.nextEpoch % MAX_EPOCH + 1;
    return session.consumer;
  }

  close(consumer: ShareConsumer): void {
    if (consumer.isClosed) return;
    const key = keyOf(consumer);
    this.#sessions.get(key)!.connection?.[Symbol.dispose]();
    this.#sessions.delete(key);
    this.services.memory.shares.groups.release(bytesFor(key));
    consumer.close();
  }

  #add(key: string, { groupId, memberId }: SessionRequest): ShareSession {
    const { services, services: { config, memory: { shares: { groups } } } } = this;
    const max = config.settings["group.share.max.share.sessions"];
    if (this.#sessions.size >= max) {
      const message = `This node has ${max} share sessions; raise group.share.max.share.sessions`;
      throw new KafkaError(ErrorCode.ShareSessionLimitReached, message);
    }
    if (!groups.fits(bytesFor(key))) throw new KafkaError(ErrorCode.ShareSessionLimitReached, groups.refuse());
    groups.take(bytesFor(key));
    const consumer = new ShareConsumer(services, services.sharePartitions, groupId!, memberId!);
    const session = { consumer, nextEpoch: 1 };
    this.#sessions.set(key, session);
    return session;
  }
}

function keyOf({ groupId, memberId }: Omit<SessionRequest, "shareSessionEpoch">): string {
  if (!groupId || !memberId || memberId.length > MAX_MEMBER_ID_LENGTH) {
    const message = `Give a group id, and a member id of 1 to ${MAX_MEMBER_ID_LENGTH} characters`;
    throw new KafkaError(ErrorCode.InvalidRequest, message);
  }
  return `${memberId.length} ${memberId}${groupId}`;
}

function bytesFor(key: string): number {
  return SESSION_BYTES + 4 * key.length;
}

function notFound(): KafkaError {
  return new KafkaError(ErrorCode.ShareSessionNotFound, "This member has no share session here; open one with epoch 0");
}
