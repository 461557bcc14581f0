/** Child processes for tests and benchmarks: commands, free ports, and brokers of either kind. */
export * from "./brokers.ts";
export * from "./command.ts";
export * from "./ports.ts";
