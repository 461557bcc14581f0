import type * as z from "zod";
import { messageOf } from "../../host/mod.ts";
import { tooLarge } from "./body.ts";
import { HttpCode, HttpError } from "./errors.ts";

/** Two bytes of JSON can parse to a large object, so a body's size alone does not bound its memory. */
const MAX_JSON_VALUES = 250_000;
const QUOTE = 0x22, COMMA = 0x2c, BACKSLASH = 0x5c, OPEN_ARRAY = 0x5b, OPEN_OBJECT = 0x7b;

const utf8 = new TextDecoder("utf-8", { fatal: true });

export function refuseTooManyValues(json: Uint8Array): void {
  if (json.length > MAX_JSON_VALUES && countValues(json) > MAX_JSON_VALUES) {
    throw tooLarge(`${MAX_JSON_VALUES} JSON values`);
  }
}

export function parseJson(bytes: Uint8Array): unknown {
  refuseTooManyValues(bytes);
  try {
    return JSON.parse(utf8.decode(bytes));
  } catch (error) {
    throw new HttpError(HttpCode.BadRequest, `The body is not JSON in UTF-8: ${messageOf(error)}`);
  }
}

/** Every value but the outermost follows a comma or an opening bracket that is outside a string. */
function countValues(json: Uint8Array): number {
  let count = 1;
  let isInString = false;
  for (let i = 0; i < json.length; i++) {
    const byte = json[i];
    if (byte === BACKSLASH) i++;
    else if (byte === QUOTE) isInString = !isInString;
    else if (!isInString && (byte === COMMA || byte === OPEN_ARRAY || byte === OPEN_OBJECT)) count++;
  }
  return count;
}

/** Returns the input as the schema reads it, or throws an error that names the first field at fault below `root`. */
export function validate<T>(schema: z.ZodType<T>, input: unknown, code: HttpCode, hint: () => string, root = ""): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  // Only now with our own wording, because options take zod off its fast path.
  const { issues } = schema.safeParse(input, { error: (issue) => issue.input === undefined ? "missing" : undefined })
    .error!;
  // A misspelt name also makes the right one missing, and is the more telling of the two.
  const { path, message } = issues.find((issue) => issue.code === "unrecognized_keys") ?? issues[0];
  const field = root + path.map((step) => typeof step === "number" ? `[${step}]` : `.${String(step)}`).join("");
  throw new HttpError(code, `${field.replace(/^\./, "") || "The request"}: ${message}; ${hint()}`);
}
