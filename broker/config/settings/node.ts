/** A node's identity, disks, memory and log. */
import { MIN_MEMORY_BYTES } from "../../base/memory_budget.ts";
import { int, listOf, long, oneOf, path } from "../value_types.ts";
import { type Definitions } from "./definition.ts";

export const NODE_SETTINGS = {
  "node.id": {
    type: int(-1),
    default: null,
    aliases: { "broker.id": 1 },
    description: "This broker's id. Unset or -1, it is assigned at the first start and kept in the data directory.",
  },
  "data.dir": {
    type: path,
    default: "./data",
    description: "The directory that holds all data. A relative path starts from the working directory.",
  },
  "log.dirs": {
    type: listOf(path),
    default: null,
    aliases: { "log.dir": 1 },
    description: "In place of data.dir, the directories over which partitions are spread, one for each disk.",
  },
  "metadata.log.dir": {
    type: path,
    default: null,
    description:
      "The directory for the node's identity and metadata, without which it cannot run. Unset, the first of log.dirs.",
  },
  "disk.max.bytes": {
    type: long(-1),
    default: -1,
    description: "The most that this node stores over all its directories. -1 means as much as the disks hold.",
  },
  "disk.full.policy": {
    type: oneOf(["refuse", "delete-oldest"]),
    default: "refuse",
    description:
      "Whether a full disk refuses new records, or drops the oldest of the topics whose cleanup.policy has delete.",
  },
  "memory.max.bytes": {
    type: long(MIN_MEMORY_BYTES),
    default: null,
    description: "The memory that this node keeps within. Unset, 256 MiB, or its cgroup's limit if that is less.",
  },
  "log.level": {
    type: oneOf(["debug", "info", "warn", "error"]),
    default: "info",
    isDynamic: true,
    description: "The least severe events that are logged. It can be [changed while running](monitoring.md#logs).",
  },
  "log.format": {
    type: oneOf(["text", "json"]),
    default: "text",
    description: "Whether each logged event is a line of text or of JSON.",
  },
} as const satisfies Definitions;
