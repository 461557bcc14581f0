import { Hono } from "hono";
import type { Logger } from "../../host/mod.ts";
import { KafkaError, quote } from "../../protocol/errors.ts";
import type { Membership } from "../cluster/membership.ts";
import { clusterStatus } from "../cluster/status.ts";
import { type BrokerConfig, isLoopback } from "../config/mod.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";
import type { Services } from "../services.ts";
import { HttpCode, HttpError, toHttpError } from "./errors.ts";
import { jsonReply } from "./formats.ts";
import { produce } from "./produce.ts";
import { read } from "./read.ts";

const ROUTES = "GET /topics, POST /topics/{topic}, GET /topics/{topic}/partitions/{n}/records, " +
  "GET /cluster, DELETE /cluster/nodes/{id}, /healthz and /readyz";

/** The port answers from the first moment to the last, and each of these exists only for part of that time. */
export interface BrokerParts {
  membership(): Membership | undefined;
  services(): Services | undefined;
}

export function httpApp(config: BrokerConfig, logger: Logger, parts: BrokerParts): Hono {
  const unavailable = (): never => {
    const waitingFor = parts.membership()?.waitingFor;
    const state = waitingFor ? `waiting for ${waitingFor}` : "starting or stopping; try again shortly";
    throw new HttpError(HttpCode.Unavailable, `The broker is ${state}`);
  };
  const services = () => parts.services() ?? unavailable();
  const app = new Hono({ strict: false });

  app.get("/healthz", () => jsonReply({ status: "alive" }));
  app.get(
    "/readyz",
    () => services() && parts.membership()?.waitingFor ? unavailable() : jsonReply({ status: "ready" }),
  );

  if (isLoopback(config.http.host)) app.use((c, next) => refuseForeignName(new URL(c.req.url).hostname) ?? next());
  app.get(
    "/topics",
    () => jsonReply([...services().metadata.image.topics.keys()].filter((name) => !isInternalTopic(name)).sort()),
  );
  app.post("/topics/:topic", (c) => produce(services(), c.req.param("topic"), c.req.raw));
  app.get(
    "/topics/:topic/partitions/:partition/records",
    (c) =>
      read(
        services(),
        c.req.param("topic"),
        { ...c.req.query(), partition: c.req.param("partition") },
        c.req.header("accept"),
      ),
  );

  app.get("/cluster", () => jsonReply(clusterStatus(parts.membership() ?? unavailable(), config, parts.services())));
  app.delete("/cluster/nodes/:id{[0-9]+}", async (c) => {
    await services().metadata.submit({ kind: "decommission", nodeId: Number(c.req.param("id")) });
    return jsonReply({ status: "decommissioning" }, 202);
  });

  app.notFound((c) => {
    const error = new HttpError(
      HttpCode.NoSuchRoute,
      `There is no ${c.req.method} ${quote(c.req.path)}; there are ${ROUTES}`,
    );
    return jsonReply(error, error.status);
  });
  app.onError((cause) => {
    const isRefusal = cause instanceof HttpError || cause instanceof KafkaError;
    if (!isRefusal) logger.error(`An HTTP request failed: ${cause.stack}`);
    const error = isRefusal ? toHttpError(cause) : new HttpError(HttpCode.Internal, "The broker failed; see its log");
    return jsonReply(error, error.status);
  });
  return app;
}

/** A web page can point a name of its own at 127.0.0.1, and the browser would then let it read the replies. */
function refuseForeignName(hostname: string): undefined {
  if (isLoopback(hostname) || hostname === "[::1]" || hostname.endsWith(".localhost")) return;
  throw new HttpError(HttpCode.Forbidden, `Host is ${quote(hostname)}; a broker on loopback answers only as localhost`);
}
