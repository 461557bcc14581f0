import { randomInt } from "node:crypto";

// Below the range from which the kernel numbers outgoing connections, so that no client takes the port before a
// broker has bound it, or while that broker restarts.
const LOWEST_PORT = 12_000;
const HIGHEST_PORT = 32_000;

const handedOut = new Set<number>();

/** Returns a loopback port that nothing listens on, and never the same one twice. */
export function freePort(): number {
  while (true) {
    const port = randomInt(LOWEST_PORT, HIGHEST_PORT);
    if (handedOut.has(port)) continue;
    try {
      Deno.listen({ hostname: "127.0.0.1", port }).close();
      handedOut.add(port);
      return port;
    } catch (error) {
      if (!(error instanceof Deno.errors.AddrInUse)) throw error;
    }
  }
}
