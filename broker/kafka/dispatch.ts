import {
  type Api,
  readRequest,
  readRequestHeader,
  type RequestHeader,
  type RequestOf,
  writeResponse,
} from "../../protocol/api.ts";
import { ErrorCode, errorFields, KafkaError } from "../../protocol/errors.ts";
import { apiVersionsApi } from "../../protocol/messages/api_versions.ts";
import { importRecordsApi } from "../../protocol/messages/import_records.ts";
import { produceApi } from "../../protocol/messages/produce.ts";
import { MalformedError, Reader } from "../../protocol/reader.ts";
import { bytes, encode } from "../../protocol/schema.ts";
import type { Writer } from "../../protocol/writer.ts";
import type { Services } from "../services.ts";
import { CLOSE_CONNECTION, type Handler, NO_REPLY, type Reply, type Session } from "./handler.ts";
import { handlers } from "./handlers.ts";
import { versionRange } from "./handlers/api_versions.ts";
import { Permit } from "../security/needs.ts";

export interface PendingRequest {
  readonly pipelined: boolean;
  readonly mayDecompress?: boolean;
  run(nowMs: number): Reply | Promise<Reply>;
  /** Is given what `run` came to, once all earlier requests have finished, and writes what is to be sent. */
  finish(writer: Writer, reply: Reply): void;
}

const handlersByKey = new Map(handlers.map((handler) => [handler.api.key, handler]));

/** Decodes a frame, or throws a `MalformedError`. Only a pipelined request may go on referring to the frame's bytes. */
export function dispatch(frame: Uint8Array, services: Services, session: Session): PendingRequest {
  if (session.login.expectsBareToken) return bareToken(frame, session);
  const reader = new Reader(frame);
  const header = readRequestHeader(reader);
  const { apiKey, version } = header;
  const handler: Handler | undefined = handlersByKey.get(apiKey);
  if (!handler) throw new MalformedError(`API ${apiKey} is not supported`);
  const { api, needs } = handler;
  if (version < api.minVersion || version > api.maxVersion) {
    if (api === apiVersionsApi) return offerOlderVersions(header);
    throw new MalformedError(`${api.name} version ${version} is outside ${api.minVersion} to ${api.maxVersion}`);
  }
  const { access } = session.login;
  if (!access && needs !== "nothing") {
    throw new MalformedError(
      `it sent ${api.name} without logging in; the client needs SASL, as in security.protocol=${session.login.securityProtocol}`,
    );
  }
  if (needs !== "nothing" && session.login.isExpired) {
    throw new MalformedError("it did not log in again within connections.max.reauth.ms");
  }
  return new ApiRequest(services, session, handler, header, readRequest(reader, api, version));
}

class ApiRequest implements PendingRequest {
  readonly pipelined: boolean;
  readonly mayDecompress: boolean;
  #startMs = 0;

  constructor(
    private readonly services: Services,
    private readonly session: Session,
    private readonly handler: Handler,
    private readonly header: RequestHeader,
    private readonly request: RequestOf<Api>,
  ) {
    this.pipelined = handler.isPipelined(request, services);
    this.mayDecompress = handler.api === produceApi || handler.api === importRecordsApi;
  }

  run(startMs: number): Reply | Promise<Reply> {
    this.#startMs = startMs;
    const { handler, request, session, header: { version, clientId } } = this;
    const access = session.login.access!;
    const { whole, refusal, each } = typeof handler.needs === "object" ? handler.needs : {};
    const denial = whole?.(request).values().map((permission) => access.denial(...permission)).find(Boolean);
    if (!denial) {
      const permit = new Permit(access, each);
      return handler.handle(request, this.services, { version, clientId, session, startMs, permit });
    }
    const error = errorFields(denial);
    return {
      ...handler.api.response.zero as object,
      ...error,
      ...refusal?.(request, error) as object | undefined,
    } as never;
  }

  finish(writer: Writer, reply: Reply): void {
    const { clock, kafka } = this.services.meters;
    const { api } = this.handler;
    const { durations, countError } = kafka.of(api.name);
    durations.observe(clock.monotonicMs() - this.#startMs);
    if (reply === CLOSE_CONNECTION || reply === NO_REPLY) return;
    writeResponse(writer, api, this.header, reply);
    if (writer.errorCode) countError(writer.errorCode);
  }
}

/** A bare SASL frame has no field for an error, so a failure closes the connection. */
function bareToken(token: Uint8Array, { login }: Session): PendingRequest {
  let answer: Uint8Array | undefined;
  return {
    pipelined: false,
    run() {
      try {
        answer = encode(bytes, login.answer(token));
        return NO_REPLY;
      } catch (error) {
        if (error instanceof KafkaError) return CLOSE_CONNECTION;
        throw error;
      }
    },
    finish: (writer) => answer && writer.bytes(answer),
  };
}

/** A client that is newer than we are can read only version 0, and tries again with what that tells it. */
function offerOlderVersions({ correlationId }: RequestHeader): PendingRequest {
  const response = { errorCode: ErrorCode.UnsupportedVersion, apiKeys: [versionRange(apiVersionsApi)] };
  return {
    pipelined: false,
    run: () => NO_REPLY,
    finish: (writer) => writeResponse(writer, apiVersionsApi, { version: 0, correlationId }, response),
  };
}
