import * as z from "zod";
import { MAX_KEY_LENGTH } from "./idempotency_key.ts";
import type { Route } from "./route.ts";

const ERROR = {
  description: "The first three digits of `error_code` are the status, and `message` names the cause and the remedy",
  content: {
    "application/json": {
      schema: { type: "object", properties: { error_code: { type: "integer" }, message: { type: "string" } } },
    },
  },
};

const KEY_PARAMETER = {
  name: "Idempotency-Key",
  in: "header",
  required: false,
  description: "A repeat of the request with the same key stores nothing, and gets the first reply",
  schema: { type: "string", minLength: 1, maxLength: MAX_KEY_LENGTH },
};

export function openApiOf(routes: readonly Route[], baseUrl: string): object {
  const byPath = Map.groupBy(routes, ({ path }) => path).entries()
    .map((
      [path, routes],
    ) => [path, Object.fromEntries(routes.map((route) => [route.method.toLowerCase(), operationOf(route)]))]);
  return {
    openapi: "3.1.0",
    info: { title: "Rivulet", version: "1" },
    servers: [{ url: baseUrl }],
    paths: Object.fromEntries(byPath),
    components: { securitySchemes: { basic: { type: "http", scheme: "basic" } } },
    security: [{}, { basic: [] }],
  };
}

function operationOf(
  { path, summary, input, takesKey, body, reads = body && { "application/json": body } }: Route,
): object {
  const { properties = {}, required = [] } = schemaOf(input);
  const content = reads &&
    Object.entries(reads).map(([type, schema]) => [type, schema ? { schema: schemaOf(schema) } : {}]);
  return {
    summary,
    parameters: [
      ...Object.entries(properties).map(([name, schema]) => (
        { name, in: path.includes(`{${name}}`) ? "path" : "query", required: required.includes(name), schema }
      )),
      ...takesKey ? [KEY_PARAMETER] : [],
    ],
    requestBody: content && { content: Object.fromEntries(content) },
    responses: { "2XX": { description: "Done" }, default: ERROR },
  };
}

function schemaOf(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  return z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
}
