/** What AlterConfigs and IncrementalAlterConfigs have in common. */
import { ErrorCode, errorFields, KafkaError, NO_ERROR, quote } from "../../protocol/errors.ts";
import type { Permit } from "../security/needs.ts";
import { refuseIfInternal } from "../metadata/topic_names.ts";
import type { Services } from "../services.ts";
import { findResource, requirePermit, type Resource, type ResourceId, ResourceType } from "./config_resource.ts";
import { isThrottle } from "../config/throttles.ts";
import { ConfigType, splitList } from "../config/value_types.ts";
import { formatValue } from "../config/values.ts";

export enum Operation {
  Set = 0,
  Delete = 1,
  Append = 2,
  Subtract = 3,
}

interface Edit {
  readonly name: string;
  readonly value: string | null;
  /** Absent from AlterConfigs, which can only set. */
  readonly configOperation?: Operation;
}

interface AlterRequest {
  readonly resources: readonly (ResourceId & { readonly configs: readonly Edit[] })[];
  readonly validateOnly: boolean;
}

type AlterResult = ResourceId & { readonly errorCode: ErrorCode; readonly errorMessage: string | null };

/** Each resource changes wholly or not at all. With `replace`, it loses the overrides that the request leaves out. */
export async function alterResources(
  { resources, validateOnly }: AlterRequest,
  { config, metadata, nodeId }: Services,
  { replace, permit }: { replace: boolean; permit: Permit },
): Promise<AlterResult[]> {
  const keyOf = (id: ResourceId) => `${id.resourceType} ${id.resourceName}`;
  const namesakes = Map.groupBy(resources, keyOf);
  const results: AlterResult[] = [];
  for (const { configs, ...id } of resources) {
    try {
      requirePermit(permit, id);
      if (namesakes.get(keyOf(id))!.length > 1) throw invalidRequest("The request names this resource more than once");
      if (id.resourceType === ResourceType.Topic && !onlyClearsThrottles(configs)) refuseIfInternal(id.resourceName);
      const resource = findResource(id, config, metadata.image, nodeId);
      const changes = changesFor(resource, configs);
      if (!validateOnly) await metadata.submit({ kind: "alterOverrides", target: resource.target, changes, replace });
      results.push({ ...id, ...NO_ERROR });
    } catch (error) {
      results.push({ ...id, ...errorFields(error) });
    }
  }
  return results;
}

/** Allowed even on an internal topic, whose partitions may be reassigned like any others. */
function onlyClearsThrottles(edits: readonly Edit[]): boolean {
  return edits.length > 0 && edits.every((edit) => edit.configOperation === Operation.Delete && isThrottle(edit.name));
}

function changesFor(resource: Resource, edits: readonly Edit[]): Record<string, string | null> {
  const changes = new Map<string, string | null>();
  for (const edit of edits) {
    if (changes.has(edit.name)) throw invalidRequest(`The request names ${quote(edit.name)} more than once`);
    changes.set(edit.name, editedText(resource, edit));
  }
  return Object.fromEntries(changes);
}

function editedText(resource: Resource, { name, value, configOperation = Operation.Set }: Edit): string | null {
  if (configOperation === Operation.Delete) return null;
  if (value === null) throw invalidRequest(`${quote(name)} needs a value, not null`);
  switch (configOperation) {
    case Operation.Set:
      return resource.check(name, value);
    case Operation.Append:
      return resource.check(name, [...currentItems(resource, name), value].join(","));
    case Operation.Subtract: {
      const unwanted = splitList(value.toLowerCase());
      return resource.check(name, currentItems(resource, name).filter((item) => !unwanted.includes(item)).join(","));
    }
    default:
      throw invalidRequest(`There is no config operation ${configOperation}`);
  }
}

function currentItems(resource: Resource, name: string): string[] {
  const setting = resource.settings.get(name);
  if (setting?.type.code !== ConfigType.List) {
    throw new KafkaError(ErrorCode.InvalidConfig, `Cannot append to or subtract from ${quote(name)}: it is not a list`);
  }
  const current = resource.describe().find((entry) => entry.name === name)?.value;
  return splitList(current ?? formatValue(setting, name, setting.default) ?? "");
}

function invalidRequest(message: string): KafkaError {
  return new KafkaError(ErrorCode.InvalidRequest, message);
}
