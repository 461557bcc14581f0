import type { Context as HonoContext } from "hono";
import type * as z from "zod";
import type { Account } from "../access/quotas.ts";
import type { Access } from "../security/access.ts";
import type { HttpServices } from "./services.ts";
import { readBody } from "./body.ts";
import { HttpCode, HttpError } from "./errors.ts";
import type { Forwarded } from "./forwarding.ts";
import { idempotencyKeyOf } from "./idempotency_key.ts";
import { parseJson, validate } from "./input.ts";
import { accountOf } from "./quotas.ts";
import type { Context, Route } from "./route.ts";

const MAX_CONTROL_BODY_BYTES = 1024 * 1024;

/** One request to a route. It cannot be made unless its parameters are valid and its user has what the route needs. */
export class Call implements Context {
  readonly request: Request;
  readonly input: Record<string, unknown>;
  readonly idempotencyKey?: string;
  body: unknown;
  #services?: HttpServices;
  #account?: Account;

  constructor(
    route: Route,
    { req }: HonoContext,
    readonly access: Access,
    private readonly forwarded: Forwarded | undefined,
    private readonly findServices: () => HttpServices,
  ) {
    this.request = req.raw;
    const { url } = req.raw;
    checkEscapes(url);
    const given = url.includes("?") ? { ...queryOf(req), ...req.param() } : req.param();
    const known = () => {
      const names = Object.keys(route.input.shape).filter((name) => !route.path.includes(`{${name}}`));
      return `${route.method} ${route.path} takes ${names.join(", ") || "no parameters"} in its query`;
    };
    this.input = validate(route.input, given, HttpCode.BadRequest, known);
    for (const permission of route.needs(this.input)) access.require(...permission);
    this.idempotencyKey = idempotencyKeyOf(this.request, route);
  }

  /** Looked up once, so that a request which has taken effect is not refused because the node has begun to stop. */
  get services(): HttpServices {
    return this.#services ??= this.findServices();
  }

  get baseUrl(): string {
    return this.forwarded?.url.href.replace(/\/$/, "") ?? new URL(this.request.url).origin;
  }

  get account(): Account {
    return this.#account ??= accountOf(this);
  }

  async readJson(shape: z.ZodType): Promise<void> {
    using raw = await readBody(this.request, { maxBytes: MAX_CONTROL_BODY_BYTES }, this.services.requestMemory);
    const json = raw.bytes.length > 0 ? parseJson(raw.bytes) ?? {} : {};
    this.body = validate(shape, json, HttpCode.InvalidBody, () => "/openapi.json describes the body");
  }
}

function queryOf(req: HonoContext["req"]): Record<string, string | string[]> {
  return Object.fromEntries(
    Object.entries(req.queries()).map(([name, values = []]) => [name, values.length > 1 ? values : values[0]]),
  );
}

/** Hono would leave a bad escape as it stands, and so store another key than was meant. */
function checkEscapes(url: string): void {
  try {
    if (url.includes("%")) decodeURIComponent(url);
  } catch {
    throw new HttpError(HttpCode.BadRequest, "The URL has an escape that is not UTF-8; a percent sign is written %25");
  }
}
