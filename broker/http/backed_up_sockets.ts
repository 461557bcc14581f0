/**
 * Deno's server takes some hundred kilobytes of a reply before it notices that the socket is full, and keeps them for as
 * long as the connection is open. So they count as replies that are being read, and only closing frees them.
 */
import type { MemoryShare } from "../../host/memory_share.ts";
import type { HttpSocket } from "../../host/mod.ts";
import { FRACTION_FOR_ANY_PAGE, STALL_MS } from "./slow_readers.ts";

const COST_BYTES = 256 * 1024;

/** What must be done before a reply is cut that its sender has seen go out whole, so that its reader skips no record. */
export const undoOfReply = new WeakMap<Request, () => Promise<void> | void>();

export class BackedUpSockets implements Disposable {
  #heldBytes = 0;
  /** By remote port, until its reply has left. */
  readonly #lastReads = new Map<number, Request>();
  readonly #undoing = new Set<number>();

  constructor(private readonly share: MemoryShare) {}

  get isEmpty(): boolean {
    return this.#heldBytes === 0;
  }

  noteRead(request: Request, remotePort: number): void {
    this.#lastReads.set(remotePort, request);
  }

  /** Closes those that have stalled longest while the share is short. Returns the sockets that stay open. */
  review(sockets: HttpSocket[]): HttpSocket[] {
    const busy = sockets.filter(({ idleMs, stalledMs }) => idleMs === undefined || stalledMs !== undefined);
    const busyPorts = new Set(busy.map(({ remotePort }) => remotePort));
    for (const port of this.#lastReads.keys()) if (!busyPorts.has(port)) this.#lastReads.delete(port);

    const backedUp = busy.filter(({ stalledMs }) => stalledMs !== undefined).sort((a, b) =>
      b.stalledMs! - a.stalledMs!
    );
    this.#hold(backedUp.length * COST_BYTES);
    const closed = new Set<HttpSocket>();
    for (const socket of backedUp) {
      const isShort = this.share.usedBytes >= FRACTION_FOR_ANY_PAGE * this.share.limitBytes;
      if (!isShort || socket.stalledMs! < STALL_MS) break;
      if (!this.#isUndone(socket.remotePort)) continue;
      socket.close();
      closed.add(socket);
      this.#hold(this.#heldBytes - COST_BYTES);
    }
    return sockets.filter((socket) => !closed.has(socket));
  }

  [Symbol.dispose](): void {
    this.#hold(0);
  }

  /** If it is not, a later review finds it so. */
  #isUndone(port: number): boolean {
    const request = this.#lastReads.get(port);
    const undo = request && undoOfReply.get(request);
    if (undo) {
      this.#lastReads.delete(port);
      this.#undoing.add(port);
      Promise.resolve(undo()).finally(() => this.#undoing.delete(port));
    }
    return !this.#undoing.has(port);
  }

  #hold(bytes: number): void {
    this.share.take(bytes - this.#heldBytes);
    this.#heldBytes = bytes;
  }
}
