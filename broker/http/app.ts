import { Hono } from "hono";
import { KafkaError, quote } from "../../protocol/errors.ts";
import { type BrokerConfig, isLoopback } from "../config/mod.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";
import type { Services } from "../services.ts";
import { HttpCode, HttpError, toHttpError } from "./errors.ts";
import { jsonReply } from "./formats.ts";
import { produce } from "./produce.ts";
import { read } from "./read.ts";

const ROUTES = "GET /topics, POST /topics/{topic}, GET /topics/{topic}/partitions/{n}/records, /healthz and /readyz";

/** The HTTP routes. `current` gives the broker's services while it can serve. */
export function httpApp(config: BrokerConfig, current: () => Services | undefined): Hono {
  const services = (): Services => {
    const running = current();
    if (running) return running;
    throw new HttpError(HttpCode.Unavailable, "The broker is starting or stopping; try again shortly");
  };
  const app = new Hono({ strict: false });

  app.get("/healthz", () => jsonReply({ status: "alive" }));
  app.get("/readyz", () => services() && jsonReply({ status: "ready" }));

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

  app.notFound((c) => {
    const error = new HttpError(
      HttpCode.NoSuchRoute,
      `There is no ${c.req.method} ${quote(c.req.path)}; there are ${ROUTES}`,
    );
    return jsonReply(error, error.status);
  });
  app.onError((cause) => {
    const isRefusal = cause instanceof HttpError || cause instanceof KafkaError;
    if (!isRefusal) current()?.host.logger.error(`An HTTP request failed: ${cause.stack}`);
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
