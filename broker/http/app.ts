import { Hono } from "hono";
import type { Address, Logger } from "../../host/mod.ts";
import { KafkaError, quote } from "../../protocol/errors.ts";
import type { Membership } from "../cluster/membership.ts";
import { clusterStatus } from "../cluster/status.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { isInternalTopic } from "../metadata/topic_names.ts";
import type { Access } from "../security/access.ts";
import type { Guard } from "../security/guard.ts";
import type { Services } from "../services.ts";
import { admit } from "./door.ts";
import { HttpCode, HttpError, toHttpError } from "./errors.ts";
import { jsonReply } from "./formats.ts";
import { produce } from "./produce.ts";
import { read } from "./read.ts";

const ROUTES = "GET /topics, POST /topics/{topic}, GET /topics/{topic}/partitions/{n}/records, " +
  "GET /cluster, DELETE /cluster/nodes/{id}, /healthz and /readyz";

export interface HttpEnv {
  Bindings: { remoteAddress: Address };
  Variables: { access: Access };
}

/** The port answers from the first moment to the last, and each of these exists only for part of that time. */
export interface BrokerParts {
  membership(): Membership | undefined;
  services(): Services | undefined;
}

export function httpApp(config: BrokerConfig, logger: Logger, guard: Guard, parts: BrokerParts): Hono<HttpEnv> {
  const unavailable = (): never => {
    const waitingFor = parts.membership()?.waitingFor;
    const state = waitingFor ? `waiting for ${waitingFor}` : "starting or stopping; try again shortly";
    throw new HttpError(HttpCode.Unavailable, `The broker is ${state}`);
  };
  const services = () => parts.services() ?? unavailable();
  const app = new Hono<HttpEnv>({ strict: false });

  app.get("/healthz", () => jsonReply({ status: "alive" }));
  app.get(
    "/readyz",
    () => services() && parts.membership()?.waitingFor ? unavailable() : jsonReply({ status: "ready" }),
  );

  app.use((c, next) => {
    c.set("access", admit(c.req.raw, c.env.remoteAddress, { config, guard, isReady: parts.services() !== undefined }));
    return next();
  });
  app.get(
    "/topics",
    (c) =>
      jsonReply(
        [...services().metadata.image.topics.keys()].filter((name) =>
          !isInternalTopic(name) && c.var.access.may("Describe", "topic", name)
        ).sort(),
      ),
  );
  app.post("/topics/:topic", (c) => produce(services(), c.var.access, c.req.param("topic"), c.req.raw));
  app.get(
    "/topics/:topic/partitions/:partition/records",
    (c) =>
      read(
        services(),
        c.var.access,
        c.req.param("topic"),
        { ...c.req.query(), partition: c.req.param("partition") },
        c.req.header("accept"),
      ),
  );

  app.get("/cluster", (c) => {
    c.var.access.require("Describe", "cluster");
    return jsonReply(clusterStatus(parts.membership() ?? unavailable(), config, parts.services()));
  });
  app.delete("/cluster/nodes/:id{[0-9]+}", async (c) => {
    c.var.access.require("Alter", "cluster");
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
    const reply = jsonReply(error, error.status);
    if (error.code === HttpCode.Unauthenticated) {
      reply.headers.set("www-authenticate", 'Basic realm="Rivulet", charset="UTF-8"');
    }
    return reply;
  });
  return app;
}
