import { randomInt } from "node:crypto";
import { join } from "node:path";
import { CACHE } from "./cache.ts";

// Below the range from which the kernel numbers outgoing connections, so that no client takes the port before a
// broker has bound it, or while that broker restarts.
const LOWEST_PORT = 12_000;
const HIGHEST_PORT = 32_000;

const NEXT_PORT_FILE = join(CACHE, "next-port");

/** Returns a loopback port that nothing listens on, and that no test running beside this one has been given. */
export function freePort(): number {
  while (true) {
    const port = reservePorts(1);
    if (isFree(port)) return port;
  }
}

/**
 * Returns the first of `count` ports in a row. All processes go through the range together, because a port looks free
 * until its broker has started.
 */
export function reservePorts(count: number): number {
  Deno.mkdirSync(CACHE, { recursive: true });
  using file = Deno.openSync(NEXT_PORT_FILE, { create: true, write: true });
  file.lockSync(true);
  const next = Number(Deno.readTextFileSync(NEXT_PORT_FILE)) || randomInt(LOWEST_PORT, HIGHEST_PORT);
  const first = next + count <= HIGHEST_PORT ? next : LOWEST_PORT;
  file.writeSync(new TextEncoder().encode(`${first + count}`));
  return first;
}

export function isFree(port: number): boolean {
  try {
    Deno.listen({ hostname: "127.0.0.1", port }).close();
    return true;
  } catch (error) {
    if (error instanceof Deno.errors.AddrInUse) return false;
    throw error;
  }
}
