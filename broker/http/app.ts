/**
 * The HTTP front end. A request is authenticated (authenticate.ts), checked against its route's schema and permissions
 * (call.ts), and handled in routes/, where mod.ts lists every route. Routes do their work through access/ and admin/, which
 * throw `KafkaError`s, and errors.ts alone turns those into statuses. Bodies count against the node's request memory
 * (body.ts), and large replies against a bound of their own (slow_readers.ts).
 */
import { type Context as HonoContext, Hono } from "hono";
import { logBug } from "../../host/log_bug.ts";
import type { Address, Logger } from "../../host/mod.ts";
import { quote } from "../../protocol/errors.ts";
import { asClause, lineOf, type Problem } from "../base/problem.ts";
import type { BrokerConfig } from "../config/mod.ts";
import type { Meters } from "../base/meters.ts";
import type { Guard } from "../security/guard.ts";
import { localStatus, readinessOf } from "../status/cluster_status.ts";
import type { Reportable } from "../status/report.ts";
import { Call } from "./call.ts";
import { authenticate } from "./authenticate.ts";
import { PROBE } from "./connections.ts";
import { HttpCode, HttpError, isExpected, toHttpError } from "./errors.ts";
import { jsonReply, replyTypeFor } from "./formats.ts";
import { TrustedProxies } from "./forwarding.ts";
import { OverQuotaError } from "./quotas.ts";
import type { Route } from "./route.ts";
import type { HttpServices } from "./services.ts";
import { allRoutes } from "./routes/mod.ts";

interface Env {
  Bindings: { remoteAddress: Address };
}

/** The port also answers while the broker starts and stops, when some of these do not exist. */
export interface BrokerParts extends Reportable {
  services(): HttpServices | undefined;
  readonly meters: Meters;
}

/** Builds its routes at the first request that is not a probe, so that a broker without HTTP clients holds none. */
export function httpHandler(
  config: BrokerConfig,
  logger: Logger,
  guard: Guard,
  node: BrokerParts,
): (request: Request, remoteAddress: Address) => Response | Promise<Response> {
  const unavailable = (): never => {
    throw unreadyError(readinessOf(node.parts())[0]);
  };
  const services = () => node.services() ?? unavailable();
  const proxies = new TrustedProxies(config);
  const callerOf = ({ req, env: { remoteAddress: { host } } }: HonoContext<Env>) => {
    const forwarded = proxies.forwardedBy(host, req.raw);
    const isReady = node.services() !== undefined;
    return { forwarded, access: authenticate(req.raw, host, forwarded, { config, guard, isReady }) };
  };

  const answer = async (route: Route, name: string, c: HonoContext<Env>) => {
    const { clock, http } = node.meters;
    const startMs = clock.monotonicMs();
    let reply: Response;
    try {
      const { access, forwarded } = callerOf(c);
      const call = new Call(route, c, access, forwarded, services);
      if (route.body) await call.readJson(route.body);
      reply = toReply(await route.handle(call), call.request);
    } catch (error) {
      reply = replyTo(error as Error, logger);
      if (route.refusalForBrowser && c.req.header("accept")?.includes("text/html")) {
        reply = await route.refusalForBrowser(reply);
      }
    }
    http.of(name).durations.observe(clock.monotonicMs() - startMs);
    if (reply.status >= 400) http.of(name).countError(reply.status);
    return reply;
  };

  const probes = new Hono<Env>({ strict: false }).onError((error) => replyTo(error, logger))
    .on("GET", ["/healthz", "/healthy"], () => jsonReply({ status: "alive" }))
    .on("GET", ["/readyz", "/ready"], () => readiness(localStatus(node.parts()).problemDetails));

  const build = () => {
    const app = new Hono<Env>({ strict: false }).onError((error) => replyTo(error, logger)).route("/", probes);
    const routes = allRoutes(node);
    for (const route of routes) {
      const name = `${route.method} ${route.path}`;
      app.on(
        route.method,
        route.path.replace(/\{(\w+)\}/g, ":$1"),
        (c) => answer(route, name, c),
      );
    }
    return app.notFound((c) => {
      callerOf(c);
      throw noSuchRoute(c.req.method, c.req.path, routes);
    });
  };
  let app: Hono<Env> | undefined;
  return (request, remoteAddress) =>
    (app ??
      (PROBE.test(request.url) && request.method === "GET" ? probes : app = build()))
      .fetch(request, { remoteAddress });
}

/**
 * Only a node that takes no writes fails, or one loss would take every node out of a load balancer. The probe needs no
 * login, so of the other problems it tells only the kinds.
 */
function readiness(problems: readonly Problem[]): Response {
  const unready = problems.find(({ kind }) => kind === "not-ready");
  const kinds = problems.length > 0 && { problems: [...new Set(problems.map(({ kind }) => kind))] };
  if (!unready) return jsonReply({ status: "ready", ...kinds });
  const error = unreadyError(unready);
  return jsonReply({ ...error.toJSON(), ...kinds }, error.status);
}

function unreadyError(problem: Problem): HttpError {
  return new HttpError(HttpCode.Unavailable, `The broker is ${asClause(lineOf(problem))}`);
}

function toReply(result: unknown, request: Request): Response {
  if (result instanceof Response) return result;
  return result === undefined ? new Response(null, { status: 204 }) : jsonReply(result, 200, replyTypeFor(request));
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
  if (!isExpected(cause)) logBug(logger, "An HTTP request", cause);
  const error = isExpected(cause)
    ? toHttpError(cause)
    : new HttpError(HttpCode.Internal, "The broker failed; see its log");
  const reply = jsonReply(error, error.status);
  if (error.code === HttpCode.Unauthenticated) {
    reply.headers.set("www-authenticate", 'Basic realm="Rivulet", charset="UTF-8"');
  }
  if (error instanceof OverQuotaError) reply.headers.set("retry-after", `${error.retryAfterSeconds}`);
  return reply;
}
