/**
 * The broker's settings. `settings/` declares them by subject, and is where a new one goes. `load.ts` reads them once, at
 * start-up, from the sources in `sources.ts`, and refuses whatever would be unsafe or have no effect. `overrides.ts` checks
 * what admin clients set later. Those values live in the metadata, and `metadata/config_layers.ts` lays them over these.
 */
export type { ClusterConfig } from "./cluster.ts";
export { isLoopback, isWildcard } from "./hosts.ts";
export type { ListenerConfig } from "./listener.ts";
export { type BrokerConfig, loadConfig } from "./load.ts";
export { checkTopicOverrides } from "./overrides.ts";
export { parseProperties } from "./properties.ts";
export type { Settings, TopicConfig } from "./settings.ts";
export { siteNameOf } from "./site_name.ts";
export type { Flags, Sources } from "./sources.ts";
