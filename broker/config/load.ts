import { resolve } from "node:path";
import type { Address } from "../../host/mod.ts";
import { resolveAddresses } from "./addresses.ts";
import { type ClusterConfig, resolveCluster } from "./cluster.ts";
import { demandsAuthentication, type ListenerConfig } from "./listener.ts";
import { Given } from "./given.ts";
import { GROUP_CONFIGS } from "./group_configs.ts";
import { resolveHeartbeat } from "./heartbeat.ts";
import { noticesOfIgnored } from "./ignored_keys.ts";
import { refuseCluster, refuseFewerCopies, refuseProviderReference, refuseSecurity } from "./refusals.ts";
import { findSetting, type SettingName, SETTINGS, type Settings } from "./settings.ts";
import { withSiteName } from "./site_name.ts";
import { type Assignment, assignmentsIn, type Sources } from "./sources.ts";
import { resolveUplink, type UplinkConfig } from "./uplink.ts";
import { INT_MAX, splitList } from "./value_types.ts";

/** What a produce request may need around its largest batch. */
const REQUEST_HEADROOM_BYTES = 2 ** 20;

export interface BrokerConfig {
  /** Undefined where the broker is to be assigned one. */
  readonly nodeId: number | undefined;
  /** Holds the node's identity and metadata. */
  readonly dataDir: string;
  /** Where partitions go, which by default is `dataDir` alone. */
  readonly logDirs: readonly string[];
  readonly listeners: readonly ListenerConfig[];
  readonly http: Address;
  readonly demandsAuthentication: boolean;
  /** Undefined for a broker that runs alone. */
  readonly cluster: ClusterConfig | undefined;
  /** Undefined for a node without an uplink. */
  readonly uplink: UplinkConfig | undefined;
  /** Whether the site tells the remote of its health. */
  readonly hasHeartbeat: boolean;
  /** As at start-up. For the settings that can be altered later, ask `topicConfig`. */
  readonly settings: Settings;
  /** The settings that were given, each with the name or alias by which it was. */
  readonly givenAs: ReadonlyMap<SettingName, string>;
}

/** Throws `StartupError`. The notices tell the operator what was ignored or looks like a mistake. */
export function loadConfig(sources: Sources): { config: BrokerConfig; notices: string[] } {
  const assignments = assignmentsIn(sources);
  const given = new Given();
  const ignored: Assignment[] = [];
  for (const assignment of assignments) {
    // An empty value is Kafka's way of writing that one of these is not set.
    const isUnset = assignment.text === "" && /(^|\.)ssl\.(key|trust)/.test(assignment.key);
    const found = findSetting(assignment.key);
    if (!found || isUnset) ignored.push(assignment);
    else if (found.listener) given.addForListener(found.listener, found.setting, assignment);
    else given.add(found.setting, assignment);
  }
  const id = given.value("node.id") ?? -1;
  const nodeId = id >= 0 ? id : undefined;
  ignored.forEach(refuseSecurity);
  const prevailing = new Map(assignments.map((assignment) => [assignment.key, assignment]));
  for (const assignment of prevailing.values()) {
    refuseCluster(assignment, nodeId, given.value("cluster") !== null);
    refuseFewerCopies(assignment, given.value("min.insync.replicas"));
    refuseProviderReference(assignment);
  }
  checkGroupBounds(given);

  const controllers = splitList(prevailing.get("controller.listener.names")?.text.toUpperCase() ?? "CONTROLLER");
  const { listeners, http } = resolveAddresses(given, controllers);
  const cluster = resolveCluster(given, listeners, http);
  const logDirs = chooseLogDirs(given);
  const dataDir = resolve(given.value("metadata.log.dir") ?? logDirs[0]);
  const settings: Settings = {
    ...given.values(),
    ...withSiteName(given),
    "data.dir": dataDir,
    "log.dirs": logDirs,
    "listeners": listeners.map(({ name, bind }) => ({ name, ...bind })),
    "port": listeners[0].bind.port,
    "http.port": http.port,
    "peer.port": cluster?.bind.port ?? null,
    "socket.request.max.bytes": chooseRequestLimit(given),
  };
  const inert = assignments.filter(({ key }) => findSetting(key)?.setting.hasNoEffect);
  const givenAs = new Map(SETTINGS.flatMap(({ name }) => given.choice(name) ? [[name, given.choice(name)!.key]] : []));
  return {
    config: {
      nodeId,
      dataDir,
      logDirs,
      listeners,
      http,
      demandsAuthentication: demandsAuthentication(given, listeners),
      cluster,
      uplink: resolveUplink(given),
      hasHeartbeat: resolveHeartbeat(given),
      settings,
      givenAs,
    },
    notices: [...noticesOfIgnored([...ignored, ...inert]), ...given.notices],
  };
}

function chooseLogDirs(given: Given): string[] {
  if (given.stronger("data.dir", "log.dirs") === "data.dir") return [resolve(given.value("data.dir"))];
  const paths = [...new Set(given.value("log.dirs")!.map((path) => resolve(path)))];
  const inner = paths.find((path) => paths.some((outer) => path.startsWith(`${outer}/`)));
  if (inner) given.refuse("log.dirs", `${inner} is inside another of them; give separate directories`);
  return paths;
}

function chooseRequestLimit(given: Given): number {
  const limit = given.value("socket.request.max.bytes");
  const largestBatch = given.value("message.max.bytes");
  const choice = given.choice("socket.request.max.bytes");
  if (!choice) return Math.min(Math.max(limit, largestBatch + REQUEST_HEADROOM_BYTES), INT_MAX);
  if (limit <= largestBatch) {
    given.notices.push(
      `${choice.origin}: A batch of message.max.bytes does not fit in socket.request.max.bytes; raise or remove the latter`,
    );
  }
  return limit;
}

function checkGroupBounds(given: Given): void {
  const classic = { min: "group.min.session.timeout.ms", max: "group.max.session.timeout.ms" } as const;
  for (const { min, max } of [classic, ...GROUP_CONFIGS.values().filter((definition) => "setting" in definition)]) {
    if (given.value(min) <= given.value(max)) continue;
    const effect = min === classic.min ? "no consumer could join" : "no value would be allowed";
    given.refuse(given.rank(min) > given.rank(max) ? min : max, `${effect}; keep ${min} at or below ${max}`);
  }
}
