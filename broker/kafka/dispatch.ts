import { frameResponse, readRequest, readRequestHeader, type RequestHeader } from "../../protocol/api.ts";
import { ErrorCode } from "../../protocol/errors.ts";
import { apiVersionsApi } from "../../protocol/messages/api_versions.ts";
import { MalformedError, Reader } from "../../protocol/reader.ts";
import type { Part } from "../../protocol/writer.ts";
import type { Services } from "../services.ts";
import { type Handler, HANG_UP, NO_REPLY, type Session } from "./handler.ts";
import { handlers } from "./handlers.ts";
import { versionRange } from "./handlers/api_versions.ts";

/** What to send, which may be nothing, or else the order to close the connection. */
export type Outcome = readonly Part[] | typeof HANG_UP;

export interface PendingRequest {
  readonly pipelined: boolean;
  run(): Promise<Outcome>;
}

const handlersByKey = new Map(handlers.map((handler) => [handler.api.key, handler]));

/** Decodes a frame, or throws a `MalformedError`. Only a pipelined request may go on referring to the frame's bytes. */
export function dispatch(frame: Uint8Array, services: Services, session: Session): PendingRequest {
  const reader = new Reader(frame);
  const header = readRequestHeader(reader);
  const { apiKey, version, clientId } = header;
  const handler: Handler | undefined = handlersByKey.get(apiKey);
  if (!handler) throw new MalformedError(`API ${apiKey} is not supported`);
  const { api } = handler;
  if (version < api.minVersion || version > api.maxVersion) {
    if (api === apiVersionsApi) return { pipelined: false, run: () => Promise.resolve(offerOlderVersions(header)) };
    throw new MalformedError(`${api.name} version ${version} is outside ${api.minVersion} to ${api.maxVersion}`);
  }
  const request = readRequest(reader, api, version);
  return {
    pipelined: handler.isPipelined(request, services),
    async run() {
      const reply = await handler.handle(request, services, { version, clientId, session });
      return reply === NO_REPLY ? [] : reply === HANG_UP ? HANG_UP : frameResponse(api, header, reply);
    },
  };
}

/** A client that is newer than we are can read only version 0, and tries again with what that tells it. */
function offerOlderVersions({ correlationId }: RequestHeader): Outcome {
  return frameResponse(apiVersionsApi, { version: 0, correlationId }, {
    errorCode: ErrorCode.UnsupportedVersion,
    apiKeys: [versionRange(apiVersionsApi)],
  });
}
