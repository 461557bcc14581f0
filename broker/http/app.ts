import { type Context as HonoContext, Hono } from "hono";
import type { Address, Logger } from "../../host/mod.ts";
import { KafkaError, quote } from "../../protocol/errors.ts";
import type { Membership } from "../cluster/membership.ts";
import type { BrokerConfig } from "../config/mod.ts";
import type { Meters } from "../monitoring/meters.ts";
import type { Access } from "../security/access.ts";
import type { Guard } from "../security/guard.ts";
import type { Services } from "../services.ts";
import { admit } from "./door.ts";
import { HttpCode, HttpError, toHttpError } from "./errors.ts";
import { jsonReply, replyTypeFor } from "./formats.ts";
import { readBody } from "./body.ts";
import { parseJson, validate } from "./input.ts";
import type { Route } from "./route.ts";
import { allRoutes } from "./routes/mod.ts";

const MAX_CONTROL_BODY_BYTES = 1024 * 1024;

interface Env {
  Bindings: { remoteAddress: Address };
}

/** The port answers from the first moment to the last, and each of these exists only for part of that time. */
export interface BrokerParts {
  membership(): Membership | undefined;
  services(): Services | undefined;
  readonly meters: Meters;
  metrics(): Promise<string>;
}

/** Builds its routes at the first request that is not a probe, so that a broker without HTTP clients holds none. */
export function httpHandler(
  config: BrokerConfig,
  logger: Logger,
  guard: Guard,
  parts: BrokerParts,
): (request: Request, remoteAddress: Address) => Response | Promise<Response> {
  const unavailable = (): never => {
    const waitingFor = parts.membership()?.waitingFor;
    const state = waitingFor ? `waiting for ${waitingFor}` : "starting or stopping; try again shortly";
    throw new HttpError(HttpCode.Unavailable, `The broker is ${state}`);
  };
  const services = () => parts.services() ?? unavailable();
  const accessOf = (c: HonoContext<Env>) =>
    admit(c.req.raw, c.env.remoteAddress, { config, guard, isReady: parts.services() !== undefined });

  const metered = async (route: string, answer: () => Promise<Response>) => {
    const { clock, http } = parts.meters;
    const startMs = clock.monotonicMs();
    const reply = await Promise.try(answer).catch((error) => replyTo(error, logger));
    http.of(route).durations.observe(clock.monotonicMs() - startMs);
    if (reply.status >= 400) http.of(route).countError(reply.status);
    return reply;
  };

  const probes = new Hono<Env>({ strict: false }).onError((error) => replyTo(error, logger))
    .get("/healthz", () => jsonReply({ status: "alive" }))
    .get(
      "/readyz",
      () => services() && parts.membership()?.waitingFor ? unavailable() : jsonReply({ status: "ready" }),
    );

  const build = () => {
    const app = new Hono<Env>({ strict: false }).onError((error) => replyTo(error, logger)).route("/", probes);
    const routes = allRoutes(config, {
      membership: () => parts.membership() ?? unavailable(),
      services: parts.services,
      metrics: parts.metrics,
    });
    for (const route of routes) {
      const name = `${route.method} ${route.path}`;
      app.on(
        route.method,
        route.path.replace(/\{(\w+)\}/g, ":$1"),
        (c) => metered(name, () => perform(route, c, accessOf(c), services)),
      );
    }
    return app.notFound((c) => {
      accessOf(c);
      throw noSuchRoute(c.req.method, c.req.path, routes);
    });
  };
  let app: Hono<Env> | undefined;
  return (request, remoteAddress) =>
    (app ??
      (/^\w+:\/\/[^/]+\/(healthz|readyz)$/.test(request.url) && request.method === "GET" ? probes : app = build()))
      .fetch(request, { remoteAddress });
}

async function perform(route: Route, c: HonoContext<Env>, access: Access, services: () => Services): Promise<Response> {
  const request = c.req.raw;
  checkEscapes(request.url);
  const query = Object.entries(c.req.queries()).map((
    [name, values = []],
  ) => [name, values.length > 1 ? values : values[0]]);
  const known = () =>
    `${route.method} ${route.path} takes ${Object.keys(route.input.shape).join(", ") || "no parameters"}`;
  const input = validate(route.input, { ...Object.fromEntries(query), ...c.req.param() }, HttpCode.BadRequest, known);
  for (const permission of route.needs(input)) access.require(...permission);

  let body: unknown;
  if (route.body) {
    using raw = await readBody(request, MAX_CONTROL_BODY_BYTES, services().requestMemory);
    const json = raw.bytes.length > 0 ? parseJson(raw.bytes).json : {};
    body = validate(route.body, json, HttpCode.InvalidBody, () => "/openapi.json describes the body");
  }
  const result = await route.handle({
    request,
    input,
    body,
    access,
    get services() {
      return services();
    },
  });
  if (result instanceof Response) return result;
  return result === undefined ? new Response(null, { status: 204 }) : jsonReply(result, 200, replyTypeFor(request));
}

/** Hono would leave a bad escape as it stands, and so store another key than was meant. */
function checkEscapes(url: string): void {
  try {
    if (url.includes("%")) decodeURIComponent(url);
  } catch {
    throw new HttpError(HttpCode.BadRequest, "The URL has an escape that is not UTF-8; a percent sign is written %25");
  }
}

function noSuchRoute(method: string, path: string, routes: readonly Route[]): HttpError {
  const methods = routes.filter((route) => new RegExp(`^${route.path.replace(/\{\w+\}/g, "[^/]+")}$`).test(path));
  return methods.length > 0
    ? new HttpError(
      HttpCode.WrongMethod,
      `${quote(path)} takes ${methods.map((route) => route.method).join(", ")}, not ${method}`,
    )
    : new HttpError(
      HttpCode.NoSuchRoute,
      `There is no ${method} ${quote(path)}; try GET /topics, or see /openapi.json`,
    );
}

function replyTo(cause: Error, logger: Logger): Response {
  const isRefusal = cause instanceof HttpError || cause instanceof KafkaError;
  if (!isRefusal) logger.error(`An HTTP request failed: ${cause.stack}`);
  const error = isRefusal ? toHttpError(cause) : new HttpError(HttpCode.Internal, "The broker failed; see its log");
  const reply = jsonReply(error, error.status);
  if (error.code === HttpCode.Unauthenticated) {
    reply.headers.set("www-authenticate", 'Basic realm="Rivulet", charset="UTF-8"');
  }
  return reply;
}
