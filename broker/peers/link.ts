import { logBug } from "../../host/log_bug.ts";
import type { Connection, Logger } from "../../host/mod.ts";
import { ErrorCode, errorFields, KafkaError } from "../../protocol/errors.ts";
import { MalformedError } from "../../protocol/reader.ts";
import * as is from "../base/shape.ts";
import type { Hello } from "./handshake.ts";
import type { Parcel } from "./parcel.ts";
import type { Frame, Wire } from "./wire.ts";

const REMEDY = "if the nodes run different releases, finish the upgrade";

/** A kind of message between peers. Its body is JSON, except that a `bytes` field travels as it is. */
export interface Method<Request, Response = void> {
  readonly name: string;
  /** Whether a node that is not of this cluster, or not yet, may send it. */
  readonly isOpen: boolean;
  readonly request: is.Shape<Request>;
  readonly response: is.Shape<Response>;
}

/** What arrives in another shape never reaches the handler or the caller. A notice has `is.nothing` for its response. */
export function method<Request, Response>(
  name: string,
  request: is.Shape<Request>,
  response: is.Shape<Response>,
  { isOpen } = { isOpen: false },
): Method<Request, Response> {
  return { name, isOpen, request, response };
}

/** `request.bytes` is valid only until the handler returns or awaits. */
export type MethodHandler<Request, Response> = (request: Request, link: Link) => Response | Promise<Response>;

export interface ServedMethod extends Method<unknown, unknown> {
  readonly handle: MethodHandler<never, unknown>;
}

/** What all the links of one node share. */
export interface LinkContext {
  readonly onSend?: (link: Link, method: string, body: unknown) => void;
  readonly logger: Logger;
  readonly handlers: ReadonlyMap<string, ServedMethod>;
  clusterId(): string | null;
  nameOf(directoryId: string): string;
  unreachable(directoryId: string): KafkaError;
}

const Envelope = is.object({
  /** Absent in a reply. */
  method: is.optional(is.string),
  cluster: is.optional(is.nullable(is.string)),
  /** Absent where no reply is wanted. */
  id: is.optional(is.integer),
  error: is.optional(is.object({ errorCode: is.integer, errorMessage: is.string })),
});
type Envelope = is.Infer<typeof Envelope>;

/** The part of a body that is looked at before its method is known. */
type Body = { bytes?: unknown } | null | undefined;

interface Call extends PromiseWithResolvers<unknown> {
  readonly method: Method<unknown, unknown>;
}

/**
 * Calls and notices, either way, over one connection whose handshake is done. Nothing that arrives here ends the process:
 * a misshapen body, or an exception in its handler, fails that call. In a notice it closes the link, because the sender
 * would otherwise go on as if the notice had been taken.
 */
export class Link {
  /** Resolves once the link has closed, for whatever reason. */
  readonly closed: Promise<void>;
  isClosed = false;
  #lastId = 0;
  readonly #calls = new Map<number, Call>();
  readonly #closed = Promise.withResolvers<void>();

  constructor(private readonly wire: Wire, readonly peer: Hello, private readonly context: LinkContext) {
    this.closed = this.#closed.promise;
    this.#receive();
  }

  get connection(): Connection {
    return this.wire.connection;
  }

  get remoteIp(): string {
    return this.wire.connection.remoteAddress.host;
  }

  /** Rejects with the handler's `KafkaError`, BrokerNotAvailable if nothing was sent, or RequestTimedOut if unsure. */
  call<Request, Response>(method: Method<Request, Response>, request: Request): Promise<Response> {
    if (this.isClosed) return Promise.reject(this.context.unreachable(this.peer.directoryId));
    this.context.onSend?.(this, method.name, request);
    const call = { ...Promise.withResolvers<unknown>(), method };
    this.#calls.set(++this.#lastId, call);
    this.#send({ method: method.name, cluster: this.context.clusterId(), id: this.#lastId }, request);
    return call.promise as Promise<Response>;
  }

  /**
   * Sends without a reply. `request.bytes` may be reused at once, and if other peers are sent them too, `parcel` should
   * hold them. Resolves once the message has left, or the link has failed.
   */
  notify<Request>({ name }: Method<Request>, request: Request, parcel?: Parcel): Promise<void> {
    this.context.onSend?.(this, name, request);
    return this.#send({ method: name, cluster: this.context.clusterId() }, request, parcel);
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

  #send(envelope: Envelope, content: unknown, parcel?: Parcel): Promise<void> {
    if (this.isClosed) return Promise.resolve();
    const body = content as Body;
    if (!(body?.bytes instanceof Uint8Array)) return this.wire.send({ ...envelope, body });
    const json = { ...envelope, body: { ...body, bytes: true } };
    const takesParcels = this.peer.protocol.version >= 2;
    return parcel && takesParcels ? this.wire.sendParcel(json, parcel) : this.wire.send(json, body.bytes);
  }

  async #receive(): Promise<void> {
    try {
      for (let frame; (frame = await this.wire.receive()) && !this.isClosed;) this.#dispatch(frame);
    } catch (error) {
      if (!(error instanceof MalformedError)) logBug(this.context.logger, `A message from ${this.#name}`, error);
    } finally {
      this.close();
    }
  }

  #dispatch({ json, bytes }: Frame): void {
    if (!Envelope(json)) throw new MalformedError(this.#warnOfShape("message"));
    const { method, cluster, id, error, body } = json as Envelope & { body: Body };
    if (body?.bytes) body.bytes = method ? bytes : bytes.slice();
    if (method === undefined) return this.#settle(id, error, body);
    // A newer release may send what this one does not know, and a node that is starting knows little yet.
    const served = this.context.handlers.get(method);
    const isServed = served && (served.isOpen || (cluster !== null && cluster === this.context.clusterId()));
    if (id === undefined) return void (isServed && this.#takeNotice(served, body));
    Promise.try(() => {
      if (!isServed) throw new KafkaError(ErrorCode.BrokerNotAvailable, `The node does not serve ${method} now`);
      if (served.request(body)) return served.handle(body as never, this);
      this.#warnOfShape(`${method} request`);
      throw new KafkaError(ErrorCode.UnsupportedVersion, `Another node cannot read the ${method} request; ${REMEDY}`);
    })
      .then((response) => this.#send({ id }, response))
      .catch((error) => this.#send({ id, error: errorFields(this.#refusalFor(method, error)) }, undefined));
  }

  #takeNotice({ name, request, handle }: ServedMethod, body: unknown): void {
    if (!request(body)) throw new MalformedError(this.#warnOfShape(`${name} notice`));
    let handling;
    try {
      handling = handle(body as never, this);
    } catch (error) {
      // A refusal has nobody to go to, so it ends the link, as it does below.
      throw error instanceof KafkaError ? new MalformedError(this.#warnOfShape(`${name} notice`)) : error;
    }
    if (!(handling instanceof Promise)) return;
    handling.catch((error) => {
      this.#refusalFor(name, error);
      this.close();
    });
  }

  #settle(id: number | undefined, error: Envelope["error"], body: unknown): void {
    const call = this.#calls.get(id!);
    if (!call) return;
    if (error) call.reject(new KafkaError(error.errorCode, error.errorMessage));
    else if (call.method.response(body)) call.resolve(body);
    else call.reject(new KafkaError(ErrorCode.RequestTimedOut, this.#warnOfShape(`${call.method.name} reply`)));
    this.#calls.delete(id!);
  }

  /** A handler that broke down may have done part of its work, so its caller is told that the outcome is unknown. */
  #refusalFor(method: string, error: unknown): KafkaError {
    if (error instanceof KafkaError) return error;
    logBug(this.context.logger, `A ${method} request from ${this.#name}`, error);
    return new KafkaError(ErrorCode.RequestTimedOut, `Another node failed at the ${method} request; its log says more`);
  }

  /** Returns the warning. It leaves the body out, which may hold records or credentials. */
  #warnOfShape(what: string): string {
    const warning = `Cannot read a misshapen ${what} from ${this.#name}; ${REMEDY}`;
    this.context.logger.warn(warning);
    return warning;
  }

  get #name(): string {
    return this.context.nameOf(this.peer.directoryId);
  }
}
