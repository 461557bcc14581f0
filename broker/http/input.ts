import type * as z from "zod";
import { messageOf } from "../../host/mod.ts";
import { lendFreshBuffer } from "../../protocol/frames.ts";
import type { RequestMemory } from "../request_memory.ts";
import { HttpCode, HttpError } from "./errors.ts";

/** As with a Kafka request, one this small needs nothing from the node's budget. */
const SMALL_BODY_BYTES = 4096;
/** Two bytes of JSON can parse to a large object, so a body's size alone does not bound its memory. */
const MAX_JSON_VALUES = 250_000;

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** Reads a JSON body of at most `maxBytes`, within the node's budget for requests. */
export async function readJson(
  request: Request,
  maxBytes: number,
  memory: RequestMemory,
): Promise<{ text: string; json: unknown }> {
  if ((request.headers.get("content-encoding") ?? "identity") !== "identity") {
    throw new HttpError(HttpCode.UnsupportedMediaType, "Content-Encoding is not supported; send the body uncompressed");
  }
  const tooLarge = (what: string) =>
    new HttpError(HttpCode.TooLarge, `The body is over the limit of ${what}; send fewer records at a time`);
  const size = Number(request.headers.get("content-length") ?? maxBytes);
  if (size > maxBytes) throw tooLarge(`${maxBytes} bytes`);
  const reader = request.body?.getReader();
  const evicted = new AbortController();
  const evict = () => {
    evicted.abort();
    reader?.cancel().catch(() => {});
  };
  const borrower = { ended: evicted.signal, isReceiving: () => true, evict };
  using _watch = memory.watchHttpBody(borrower);
  using loan = await (size <= SMALL_BODY_BYTES ? lendFreshBuffer(size) : memory.lend(size, borrower));

  try {
    let length = 0;
    for (let chunk; loan && (chunk = (await reader?.read())?.value); length += chunk.length) {
      if (length + chunk.length > size) throw tooLarge(`${maxBytes} bytes`);
      loan.buffer.set(chunk, length);
      loan.progressed();
    }
    if (!loan || evicted.signal.aborted) {
      throw new HttpError(HttpCode.Unavailable, "The body took too long to arrive");
    }
    const body = loan.buffer.subarray(0, length);
    if (length > MAX_JSON_VALUES && countValues(body) > MAX_JSON_VALUES) {
      throw tooLarge(`${MAX_JSON_VALUES} JSON values`);
    }
    const text = utf8.decode(body);
    return { text, json: JSON.parse(text) };
  } catch (error) {
    if (error instanceof HttpError) throw error;
    throw new HttpError(HttpCode.BadRequest, `The body is not JSON in UTF-8: ${messageOf(error)}`);
  }
}

/** Every value but the outermost follows a comma or an opening bracket that is outside a string. */
function countValues(json: Uint8Array): number {
  const [quote, backslash, comma, bracket, brace] = new TextEncoder().encode('"\\,[{');
  let count = 1;
  let isInString = false;
  for (let i = 0; i < json.length; i++) {
    const byte = json[i];
    if (byte === backslash) i++;
    else if (byte === quote) isInString = !isInString;
    else if (!isInString && (byte === comma || byte === bracket || byte === brace)) count++;
  }
  return count;
}

/** Returns the input as the schema reads it, or throws an error that names the first field at fault below `root`. */
export function validate<T>(schema: z.ZodType<T>, input: unknown, code: HttpCode, hint: string, root = ""): T {
  const result = schema.safeParse(input, { error: (issue) => issue.input === undefined ? "missing" : undefined });
  if (result.success) return result.data;
  // A misspelt name also makes the right one missing, and is the more telling of the two.
  const { issues } = result.error;
  const { path, message } = issues.find((issue) => issue.code === "unrecognized_keys") ?? issues[0];
  const field = root + path.map((step) => typeof step === "number" ? `[${step}]` : `.${String(step)}`).join("");
  throw new HttpError(code, `${field.replace(/^\./, "") || "The request"}: ${message}; ${hint}`);
}
