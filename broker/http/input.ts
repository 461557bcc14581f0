import type * as z from "zod";
import { messageOf } from "../../host/mod.ts";
import { concat } from "../../protocol/writer.ts";
import { HttpCode, HttpError } from "./errors.ts";
import { parseExactly } from "./formats.ts";

/** Reads a JSON body, and stops at `maxBytes` whatever the headers claim. */
export async function readJson(request: Request, maxBytes: number): Promise<unknown> {
  const tooLarge = () =>
    new HttpError(HttpCode.TooLarge, `The body is over the limit of ${maxBytes} bytes; send fewer records at a time`);
  if (Number(request.headers.get("content-length")) > maxBytes) throw tooLarge();
  try {
    const chunks: Uint8Array[] = [];
    let length = 0;
    for await (const chunk of request.body ?? []) {
      if ((length += chunk.length) > maxBytes) throw tooLarge();
      chunks.push(chunk);
    }
    return parseExactly(new TextDecoder("utf-8", { fatal: true }).decode(concat(chunks)));
  } catch (error) {
    if (error instanceof HttpError) throw error;
    throw new HttpError(HttpCode.BadRequest, `The body is not JSON in UTF-8: ${messageOf(error)}`);
  }
}

/** Returns the input as the schema reads it, or throws an error that names the first field at fault. */
export function validate<T>(schema: z.ZodType<T>, input: unknown, code: HttpCode, hint: string): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const [{ path, message }] = result.error.issues;
  const field = path.map((step) => typeof step === "number" ? `[${step}]` : `.${String(step)}`).join("").slice(1);
  throw new HttpError(code, `${field || "The body"}: ${message}; ${hint}`);
}
