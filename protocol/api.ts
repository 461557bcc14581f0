/** An API is a request and a response with their versions. This file also puts the headers round them. */
import { MalformedError, Reader } from "./reader.ts";
import { type Infer, type Input, nullable, readTaggedFields, string, type Type } from "./schema.ts";
import { type Part, Writer } from "./writer.ts";

export interface Api<
  Request extends Type<unknown, never> = Type<unknown, never>,
  Response extends Type<unknown, never> = Type<unknown, never>,
> {
  readonly name: string;
  readonly key: number;
  readonly minVersion: number;
  readonly maxVersion: number;
  /** The first version with compact lengths and tagged fields. */
  readonly flexibleSince: number;
  readonly request: Request;
  readonly response: Response;
}

export type RequestOf<A extends Api> = Infer<A["request"]>;
export type ResponseOf<A extends Api> = Infer<A["response"]>;
export type RequestInput<A extends Api> = Input<A["request"]>;
export type ResponseInput<A extends Api> = Input<A["response"]>;

export interface RequestHeader {
  readonly apiKey: number;
  readonly version: number;
  readonly correlationId: number;
  readonly clientId: string | null;
}

/** From here on the APIs are Rivulet's own, far from Kafka's and other vendors'. Clients pass over keys that they lack. */
export const FIRST_OWN_KEY = 21_000;

const API_VERSIONS_KEY = 18;
const clientIdType = nullable(string);

/** Reads the part of the header that is the same for every API and version. */
export function readRequestHeader(reader: Reader): RequestHeader {
  return {
    apiKey: reader.int16(),
    version: reader.int16(),
    correlationId: reader.int32(),
    clientId: clientIdType.read(reader),
  };
}

/** Continues where `readRequestHeader` stopped. */
export function readRequest<A extends Api>(reader: Reader, api: A, version: number): RequestOf<A> {
  reader.version = version;
  reader.flexible = version >= api.flexibleSince;
  if (reader.flexible) readTaggedFields(reader, [], {});
  return api.request.read(reader) as RequestOf<A>;
}

export function frameRequest<A extends Api>(
  api: A,
  { version, correlationId, clientId }: Omit<RequestHeader, "apiKey">,
  request: RequestInput<A>,
): Part[] {
  const writer = new Writer(version);
  const start = writer.mark();
  writer.int32(0);
  writer.int16(api.key);
  writer.int16(version);
  writer.int32(correlationId);
  clientIdType.write(writer, clientId);
  writer.flexible = version >= api.flexibleSince;
  if (writer.flexible) writer.unsignedVarint(0);
  api.request.write(writer, request as never);
  writer.endFrame(start);
  return writer.toParts();
}

/** Adds a frame to what the writer holds, and leaves the response's first error in its `errorCode`. */
export function writeResponse<A extends Api>(
  writer: Writer,
  api: A,
  { version, correlationId }: Pick<RequestHeader, "version" | "correlationId">,
  response: ResponseInput<A>,
): void {
  const start = writer.mark();
  writer.version = version;
  writer.flexible = version >= api.flexibleSince;
  writer.errorCode = 0;
  writer.int32(0);
  writer.int32(correlationId);
  if (hasFlexibleResponseHeader(api, version)) writer.unsignedVarint(0);
  api.response.write(writer, response as never);
  writer.endFrame(start);
}

export function frameResponse<A extends Api>(
  api: A,
  header: Pick<RequestHeader, "version" | "correlationId">,
  response: ResponseInput<A>,
): Part[] {
  const writer = new Writer();
  writeResponse(writer, api, header, response);
  return writer.toParts();
}

/** Decodes a frame that has lost its length prefix. */
export function readResponse<A extends Api>(
  frame: Uint8Array,
  api: A,
  { version, correlationId }: Pick<RequestHeader, "version" | "correlationId">,
): ResponseOf<A> {
  const reader = new Reader(frame, version, version >= api.flexibleSince);
  if (reader.int32() !== correlationId) throw new MalformedError("the response answers another request");
  if (hasFlexibleResponseHeader(api, version)) readTaggedFields(reader, [], {});
  const response = api.response.read(reader) as ResponseOf<A>;
  if (reader.remaining > 0) throw new MalformedError(`${reader.remaining} bytes follow the ${api.name} response`);
  return response;
}

/** A client reads the ApiVersions response before it knows which versions we speak, so that header never changed. */
function hasFlexibleResponseHeader(api: Api, version: number): boolean {
  return version >= api.flexibleSince && api.key !== API_VERSIONS_KEY;
}
