import { RequestKey } from "../access/keyed_request.ts";
import type { TopicWriter } from "../access/topic_writer.ts";
import { HttpCode, HttpError } from "./errors.ts";
import type { Context, Route } from "./route.ts";

export const MAX_KEY_LENGTH = 255;
/** A header that is sent twice arrives joined by a comma, and so matches neither. */
const BARE = /^[ !#-+\--~]+$/;
const QUOTED = /^"((?:[ !#-[\]-~]|\\["\\])+)"$/;

/** A route that would not honour the header refuses it, unless it only reads. */
export function idempotencyKeyOf({ headers }: Request, { method, path, takesKey }: Route): string | undefined {
  const text = method === "GET" ? null : headers.get("idempotency-key");
  if (text === null) return undefined;
  if (!takesKey) {
    throw new HttpError(
      HttpCode.BadRequest,
      `${method} ${path} takes no Idempotency-Key; only the routes that store records do`,
    );
  }
  const key = BARE.test(text) ? text : QUOTED.exec(text)?.[1].replace(/\\(.)/g, "$1");
  if (key !== undefined && key.length <= MAX_KEY_LENGTH) return key;
  throw new HttpError(
    HttpCode.BadRequest,
    `Send one Idempotency-Key of 1 to ${MAX_KEY_LENGTH} printable ASCII characters, in double quotes if it has a comma`,
  );
}

export function requestKeyOf(
  { idempotencyKey, services, access }: Context,
  writer: TopicWriter,
): RequestKey | undefined {
  return idempotencyKey === undefined ? undefined : new RequestKey(services, writer, access.principal, idempotencyKey);
}
