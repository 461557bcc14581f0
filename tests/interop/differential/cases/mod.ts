/** A story for each API, exported under its name. It is played once for each version. */
export * from "./cluster.ts";
export * from "./configs.ts";
export * from "./groups.ts";
export * from "./offsets.ts";
export * from "./records.ts";
export * from "./security.ts";
export * from "./share_groups.ts";
export * from "./share_delivery.ts";
export * from "./topics.ts";
export * from "./transactions.ts";
