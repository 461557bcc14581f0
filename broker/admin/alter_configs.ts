/** Changes the config overrides of topics, groups and brokers. */
import { ErrorCode, errorFields, KafkaError, NO_ERROR, quote } from "../../protocol/errors.ts";
import type { Metadata } from "../cluster/metadata.ts";
import type { BrokerConfig } from "../config/mod.ts";
import { DEFAULT_OVERRIDES } from "../controller/copies.ts";
import type { Access } from "../security/access.ts";
import { Permit } from "../security/needs.ts";
import { FOLLOWED_CONFIGS, refusedForCopy } from "../metadata/copies.ts";
import type { TopicState } from "../metadata/records.ts";
import { isCopy } from "../metadata/uplink_scope.ts";
import { requireVersion } from "../metadata/image.ts";
import { refuseIfInternal } from "../metadata/topic_names.ts";
import type { LogLevel } from "./log_level.ts";
import { findResource, requirePermit, type Resource, type ResourceId } from "./config_resource.ts";
import { requireEnforceable } from "./config_versions.ts";
import { ResourceType } from "../../protocol/messages/describe_configs.ts";
import { isThrottle, THROTTLED_REPLICAS } from "../config/throttles.ts";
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

interface ConfigsContext {
  readonly config: BrokerConfig;
  readonly metadata: Metadata;
  readonly nodeId: number;
  readonly logLevel: LogLevel;
}

type ResourceEdits = ResourceId & { readonly configs: readonly Edit[] };

interface AlterOptions {
  readonly validateOnly?: boolean;
  /** Whether a resource loses the overrides that the edits leave out. */
  readonly replace?: boolean;
}

type AlterResult = ResourceId & { readonly errorCode: ErrorCode; readonly errorMessage: string | null };

export const ALTER_CONFIGS_PERMISSIONS = {
  topic: "AlterConfigs",
  group: "AlterConfigs",
  cluster: "AlterConfigs",
} as const;

/** Makes all of the edits, or none. */
export async function alterResource(
  { config, metadata, nodeId, logLevel }: ConfigsContext,
  access: Access,
  { configs, ...id }: ResourceEdits,
  { validateOnly = false, replace = false }: AlterOptions = {},
): Promise<void> {
  authorize(access, id);
  if (id.resourceType === ResourceType.BrokerLogger) {
    if (replace) throw invalidRequest("A logger's level is changed with IncrementalAlterConfigs, not AlterConfigs");
    const isSet = ({ configOperation }: Edit) => configOperation === Operation.Set;
    return logLevel.alter(id.resourceName, configs.map((edit) => ({ ...edit, isSet: isSet(edit) })), { validateOnly });
  }
  if (id.resourceType === ResourceType.Topic && (replace || !onlyEditsThrottles(configs))) {
    refuseIfInternal(id.resourceName);
  }
  const resource = findResource(id, config, metadata.image, nodeId);
  const changes = changesFor(resource, configs);
  const topic = id.resourceType === ResourceType.Topic ? metadata.image.topics.get(id.resourceName) : undefined;
  const copy = isCopy(topic) ? topic : undefined;
  if (copy) refuseIfFollowed(copy, changes);
  requireEnforceable(metadata.image, changes);
  if ("groupId" in resource.target) requireVersion(metadata.image, 2, "A group's config");
  if (changes["log.level"]) logLevel.requireSupport(metadata.image);
  if (validateOnly) return;
  const edit = copy && replace ? { changes: { ...resetOf(copy), ...changes }, replace: false } : { changes, replace };
  await metadata.submit({ kind: "alterOverrides", target: resource.target, ...edit });
}

/** Each resource succeeds or fails alone. */
export async function alterResources(
  context: ConfigsContext,
  access: Access,
  resources: readonly ResourceEdits[],
  options: AlterOptions,
): Promise<AlterResult[]> {
  const keyOf = (id: ResourceId) => `${id.resourceType} ${id.resourceName}`;
  const byKey = Map.groupBy(resources, keyOf);
  const results: AlterResult[] = [];
  for (const { configs, ...id } of resources) {
    try {
      if (byKey.get(keyOf(id))!.length > 1) {
        authorize(access, id); // A denial takes precedence.
        throw invalidRequest("The request names this resource more than once");
      }
      await alterResource(context, access, { ...id, configs }, options);
      results.push({ ...id, ...NO_ERROR });
    } catch (error) {
      results.push({ ...id, ...errorFields(error) });
    }
  }
  return results;
}

function authorize(access: Access, id: ResourceId): void {
  requirePermit(new Permit(access, ALTER_CONFIGS_PERMISSIONS), id);
}

/** The downlink would undo such a change, but not bring back what was compacted meanwhile. */
function refuseIfFollowed(topic: TopicState, changes: Record<string, string | null>): void {
  const isChanged = (name: string) => name in changes && changes[name] !== (topic.overrides[name] ?? null);
  if (FOLLOWED_CONFIGS.some(isChanged)) throw refusedForCopy(topic);
}

/** The changes that leave a copy with the configs that the downlink would give a new one. */
function resetOf({ overrides }: TopicState): Record<string, string | null> {
  const own = Object.keys(overrides).filter((name) => !FOLLOWED_CONFIGS.includes(name));
  return { ...Object.fromEntries(own.map((name) => [name, null])), ...DEFAULT_OVERRIDES };
}

/** Allowed even on an internal topic, whose partitions may be reassigned like any others. */
function onlyEditsThrottles(edits: readonly Edit[]): boolean {
  return edits.length > 0 && edits.every((edit) => isThrottle(edit.name));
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
  const current = resource.describe().find((entry) => entry.name === name)?.value;
  if (THROTTLED_REPLICAS.includes(name)) return splitList(current ?? "");
  const setting = resource.settings.get(name);
  if (setting?.type.code !== ConfigType.List) {
    throw new KafkaError(ErrorCode.InvalidConfig, `Cannot append to or subtract from ${quote(name)}: it is not a list`);
  }
  return splitList(current ?? formatValue(setting, name, setting.default) ?? "");
}

function invalidRequest(message: string): KafkaError {
  return new KafkaError(ErrorCode.InvalidRequest, message);
}
