/** A piece of work that is timed on a running broker, and checked afterwards. */
import type { Client } from "../protocol/client/client.ts";
import type { BrokerProcess } from "../scripts/harness/processes.ts";
import type { Target } from "./contenders.ts";
import type { FranzTarget } from "./franz_client.ts";
import type { Limits } from "./replay/client.ts";

/** The brokers under a load. */
export interface Site {
  target: Target;
  /** In order of node id. */
  brokers: BrokerProcess[];
  client: Client;
  tlsTarget?: FranzTarget;
}

export interface Outcome {
  seconds: number;
  /** In the load's unit. */
  count: number;
  /** Of record batches, where they are known. */
  bytes?: number;
  requests?: number;
}

export interface PreparedLoad {
  /** What a run needs, but is not charged for. */
  beforeRun?(): Promise<void>;
  /** A load of a fixed size ignores the limits. */
  run(limits: Limits): Promise<Outcome>;
  /** Fails unless the brokers hold exactly what they have acknowledged in all runs. */
  verify(): Promise<void>;
}

export interface Load {
  unit: "records" | "commits" | "transactions" | "MB";
  /** The topic must have this many. */
  partitions: number;
  topicConfig?: Record<string, string>;
  replicationFactor?: number;
  /** Each run needs a new topic. */
  runsOnce?: boolean;
  /** The topic must be empty. */
  prepare(site: Site, topic: string): Promise<PreparedLoad>;
}
