/** Fetches and builds ahead of time most of what the tests would on first use, so that CI can do other work meanwhile. */
import { connectJars } from "../../scripts/harness/maven.ts";
import { denoFor, TARGETS } from "../../scripts/compile/targets.ts";
import { READING_CLIENTS } from "./clients.ts";
import { releasedCommand, RELEASES } from "./releases.ts";

// Builds with one toolchain share its downloads and its cache, so they take turns.
const byToolchain = Map.groupBy(READING_CLIENTS, (client) => client.needs.join());
const builds = byToolchain.values().map(async (clients) => {
  for (const client of clients) await client.command();
  if (clients[0].needs.includes("mvn")) await connectJars();
});
await Promise.all([...builds, ...RELEASES.map(releasedCommand), ...TARGETS.map(denoFor)]);
