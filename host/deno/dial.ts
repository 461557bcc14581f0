import { sleep } from "../async.ts";
import { type Clock, errnoOf } from "../mod.ts";

/** What RFC 8305 recommends. */
const ATTEMPT_DELAY_MS = 250;
/** These say only that this machine cannot use that kind of address. */
const UNUSABLE_ADDRESS = ["ENETUNREACH", "EADDRNOTAVAIL", "EAFNOSUPPORT"];

/**
 * Connects to whichever of a name's addresses answers first. Each is tried once the one before it has failed or has had
 * its head start, which is short enough for all to get a turn within `timeoutMs`. `connect` must heed its signal.
 */
export async function dialAny<Socket extends { close(): void }>(
  clock: Clock,
  addresses: readonly string[],
  { timeoutMs, signal }: { timeoutMs: number; signal: AbortSignal },
  connect: (address: string, signal: AbortSignal) => Promise<Socket>,
): Promise<Socket> {
  const settled = new AbortController();
  const ended = AbortSignal.any([signal, settled.signal]);
  const attempts: Promise<void>[] = [];
  const errors: unknown[] = [];
  let winner: Socket | undefined;
  for (const address of addresses) {
    if (ended.aborted) break;
    const turn = new AbortController();
    attempts.push(
      connect(address, ended).then((socket) => {
        if (winner) return socket.close();
        winner = socket;
        settled.abort();
      }, (error) => void errors.push(error)).finally(() => turn.abort()),
    );
    const headStartMs = Math.min(ATTEMPT_DELAY_MS, timeoutMs / (2 * addresses.length));
    await sleep(clock, headStartMs, AbortSignal.any([ended, turn.signal]));
  }
  await Promise.all(attempts);
  if (winner) return winner;
  signal.throwIfAborted();
  throw errors.toSorted((a, b) => rankOf(a) - rankOf(b))[0];
}

/** A refusal is taken for the death of a process, so it is reported only if no other address says more. */
function rankOf(error: unknown): number {
  const errno = errnoOf(error) ?? "";
  return UNUSABLE_ADDRESS.includes(errno) ? 2 : errno === "ECONNREFUSED" ? 1 : 0;
}
