/** A route is declared once: what it takes, what it needs and what it does. Validation and `/openapi.json` both follow from that. */
import * as z from "zod";
import type { OffsetSpec } from "../access/offsets.ts";
import type { Account } from "../access/quotas.ts";
import type { Permission } from "../security/needs.ts";
import type { Access } from "../security/access.ts";
import type { HttpServices } from "./services.ts";

export interface Context<Input = unknown, Body = unknown> {
  readonly request: Request;
  /** The parameters of the path and the query. */
  readonly input: Input;
  readonly body: Body;
  readonly access: Access;
  /** Where the client finds the broker, without a final slash. */
  readonly baseUrl: string;
  readonly idempotencyKey?: string;
  readonly account: Account;
  /** Throws while the node does not serve. */
  readonly services: HttpServices;
}

export interface Route<Input extends z.ZodObject = z.ZodObject, Body extends z.ZodType = z.ZodType> {
  readonly method: "GET" | "POST" | "PATCH" | "DELETE";
  /** With parameters as `{name}`. */
  readonly path: string;
  readonly summary: string;
  readonly input: Input;
  /** JSON, which is read and checked before `handle`. No body at all, or `null`, counts as `{}`. */
  readonly body?: Body;
  /** By media type, for a route that reads its body itself. Null is for any bytes. */
  readonly reads?: Readonly<Record<string, z.ZodType | null>>;
  /** Whether it honours an `Idempotency-Key`. */
  readonly takesKey?: boolean;
  /** Checked before the body is read. Empty where the route checks each item. */
  needs(input: z.output<Input>): readonly Permission[];
  /** Replaces the JSON of an error, for a request that accepts HTML. */
  refusalForBrowser?(reply: Response): Promise<Response>;
  /** A plain value is sent as JSON, and nothing as 204. */
  handle(context: Context<z.output<Input>, z.output<Body>>): unknown;
}

export function route<Input extends z.ZodObject, Body extends z.ZodType = z.ZodUndefined>(
  declared: Route<Input, Body>,
): Route {
  return declared as Route;
}

export function wholeNumber(): z.ZodType<number, string> {
  return z.string().regex(/^\d{1,19}$/, "expected a whole number").transform(Number);
}

/** In a body. Confluent's proxy also takes a number in quotes, which is how shell scripts often write one. */
export function looseInteger(min: number): z.ZodType<number, number | string> {
  const quoted = z.string().regex(/^-?\d{1,16}$/).transform(Number);
  return z.union([z.number(), quoted], { error: ({ input }) => input === undefined ? "missing" : "expected a number" })
    .pipe(z.int().min(min));
}

export function name(): z.ZodString {
  return z.string().min(1).max(1000).refine((text) => text.isWellFormed(), "has half of a surrogate pair");
}

/** Milliseconds before this are in January 1970, and so more likely seconds. */
export const FIRST_PLAUSIBLE_MS = 10_000_000_000;

/** Parses `earliest`, `latest` or a time. */
export function offsetSpec(): z.ZodType<OffsetSpec, string> {
  const date = z.union([z.iso.date(), z.iso.datetime({ offset: true })]);
  return z.string().transform((text, context) => {
    if (text === "earliest" || text === "latest") return text;
    if (/^\d{1,16}$/.test(text) && (text === "0" || Number(text) >= FIRST_PLAUSIBLE_MS)) return Number(text);
    // A plus that was not escaped arrives as a space.
    const iso = text.replace(/ (?=\d\d:\d\d$)/, "+");
    if (date.safeParse(iso).success) return Math.max(0, Date.parse(iso));
    context.addIssue(
      "expected earliest, latest, milliseconds since 1970, or a time with its zone such as 2030-01-31T08:00:00Z",
    );
    return z.NEVER;
  });
}
