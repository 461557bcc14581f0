import type { Api } from "../api.ts";
import { array, bool, int16, int32, int8, nullable, optional, since, string, struct, until } from "../schema.ts";

/** What a config belongs to, in this API and in those that alter configs. */
export enum ResourceType {
  Topic = 2,
  Broker = 4,
  BrokerLogger = 8,
  ClientMetrics = 16,
  Group = 32,
}

const describeConfigsResourceResult = struct({
  name: string,
  value: nullable(string),
  readOnly: bool,
  isDefault: until(0, bool),
  configSource: since(1, int8, -1),
  isSensitive: bool,
  synonyms: since(
    1,
    array(struct({
      name: string,
      value: nullable(string),
      source: int8,
    })),
  ),
  configType: since(3, int8),
  documentation: since(3, nullable(string)),
});

export const describeConfigsApi = {
  name: "DescribeConfigs",
  key: 32,
  minVersion: 0,
  maxVersion: 4,
  flexibleSince: 4,
  request: struct({
    resources: array(struct({
      resourceType: int8,
      resourceName: string,
      configurationKeys: nullable(array(string)),
    })),
    includeSynonyms: since(1, bool),
    includeDocumentation: since(3, bool),
  }),
  response: struct({
    throttleTimeMs: optional(int32),
    results: array(struct({
      errorCode: int16,
      errorMessage: nullable(string),
      resourceType: int8,
      resourceName: string,
      configs: array(describeConfigsResourceResult),
    })),
  }),
} satisfies Api;
