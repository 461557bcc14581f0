/** Child processes for tests and benchmarks: commands, free ports, and brokers and clusters of either kind. */
export * from "./brokers.ts";
export * from "./clusters.ts";
export * from "./command.ts";
export * from "./ports.ts";
