import { ErrorCode, errorFields, KafkaError } from "../../../protocol/errors.ts";
import { MalformedError } from "../../../protocol/reader.ts";
import * as is from "../../base/shape.ts";
import type { Hello } from "./handshake.ts";
import type { Frame, Wire } from "./wire.ts";

/** A kind of message between peers. Its body is JSON, except that a `bytes` field travels as it is. */
export interface Method<Request, Response = void> {
  readonly name: string;
  /** Whether a node that is not of this cluster, or not yet, may send it. */
  readonly isOpen: boolean;
  readonly request: is.Shape<Request>;
  readonly response: is.Shape<Response>;
}

/** A notice has `is.nothing` for its response. */
export function method<Request, Response = void>(
  name: string,
  request?: is.Shape<Request> | { isOpen: boolean },
  response?: is.Shape<Response>,
  { isOpen } = typeof request === "object" ? request : { isOpen: false },
): Method<Request, Response> {
  return { name, isOpen, request: request as is.Shape<Request>, response: response! };
}

/** `request.bytes` is valid only until the handler returns or awaits. */
export type MethodHandler<Request, Response> = (request: Request, link: Link) => Response | Promise<Response>;

export interface Switchboard {
  clusterId(): string | null;
  unreachable(directoryId: string): KafkaError;
  readonly handlers: ReadonlyMap<string, { isOpen: boolean; handle: MethodHandler<never, unknown> }>;
}

interface Envelope {
  /** Absent in a reply. */
  method?: string;
  cluster?: string | null;
  /** Absent where no reply is wanted. */
  id?: number;
  body?: { bytes?: unknown };
  error?: { errorCode: ErrorCode; errorMessage: string };
}

/** Calls and notices, either way, over one connection whose handshake is done. */
export class Link {
  /** Resolves once the link has closed, for whatever reason. */
  readonly closed: Promise<void>;
  isClosed = false;
  #lastId = 0;
  readonly #calls = new Map<number, PromiseWithResolvers<unknown>>();
  readonly #closed = Promise.withResolvers<void>();

  constructor(private readonly wire: Wire, readonly peer: Hello, private readonly switchboard: Switchboard) {
    this.closed = this.#closed.promise;
    this.#receive();
  }

  /** Rejects with the handler's `KafkaError`, BrokerNotAvailable if nothing was sent, or RequestTimedOut if unsure. */
  call<Request, Response>({ name }: Method<Request, Response>, request: Request): Promise<Response> {
    if (this.isClosed) return Promise.reject(this.switchboard.unreachable(this.peer.directoryId));
    const call = Promise.withResolvers<unknown>();
    this.#calls.set(++this.#lastId, call);
    this.#send({ method: name, cluster: this.switchboard.clusterId(), id: this.#lastId }, request);
    return call.promise as Promise<Response>;
  }

  /** Sends without a reply. Resolves once `request.bytes` may be reused, whether or not it got through. */
  notify<Request>({ name }: Method<Request>, request: Request): Promise<void> {
    return this.#send({ method: name, cluster: this.switchboard.clusterId() }, request);
  }

  close(): void {
    this.isClosed = true;
    this.wire.connection.close();
    for (const { reject } of this.#calls.values()) {
      reject(new KafkaError(ErrorCode.RequestTimedOut, "Another node was lost before it answered"));
    }
    this.#calls.clear();
    this.#closed.resolve();
  }

  #send(envelope: Envelope, content: unknown): Promise<void> {
    if (this.isClosed) return Promise.resolve();
    const body = content as Envelope["body"];
    if (!(body?.bytes instanceof Uint8Array)) return this.wire.send({ ...envelope, body });
    return this.wire.send({ ...envelope, body: { ...body, bytes: true } }, body.bytes);
  }

  async #receive(): Promise<void> {
    try {
      for (let frame; (frame = await this.wire.receive()) && !this.isClosed;) this.#dispatch(frame);
    } catch (error) {
      if (!(error instanceof MalformedError)) throw error;
    } finally {
      this.close();
    }
  }

  #dispatch({ json, bytes }: Frame): void {
    const { method, cluster, id, body, error } = (json ?? {}) as Envelope;
    if ([method, error?.errorMessage].some((text: unknown) => text instanceof Object)) {
      throw new MalformedError("not text");
    }
    if (body?.bytes) body.bytes = method ? bytes : bytes.slice();
    if (method === undefined) {
      const call = this.#calls.get(id!);
      this.#calls.delete(id!);
      return error ? call?.reject(new KafkaError(error.errorCode, error.errorMessage)) : call?.resolve(body);
    }
    // A newer release may send what this one does not know, and a node that is starting knows little yet.
    const handler = this.switchboard.handlers.get(method);
    const isServed = handler && (handler.isOpen || (cluster !== null && cluster === this.switchboard.clusterId()));
    if (id === undefined) return void (isServed && handler.handle(body as never, this));
    Promise.try(() => {
      if (!isServed) throw new KafkaError(ErrorCode.BrokerNotAvailable, `The node does not serve ${method} now`);
      return handler.handle(body as never, this);
    }).then(
      (response) => this.#send({ id }, response),
      (error) => this.#send({ id, error: errorFields(error) }, undefined),
    );
  }
}
