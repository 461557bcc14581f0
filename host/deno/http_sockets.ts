/** Deno's server neither shows nor closes its connections, so they are found among the process's descriptors. */
import type { Address, HttpSocket } from "../mod.ts";
import { LIBC } from "./libc.ts";

const AF_INET = 2;
const AF_INET6 = 10;
const IPPROTO_TCP = 6;
const TCP_INFO = 11;
const TCP_NOTSENT_LOWAT = 25;
const SHUT_RDWR = 2;
const ESTABLISHED = 1;
const LISTENING = 10;
/** Positions in `struct tcp_info`. */
const INFO = { state: 0, sentMs: 44, receivedMs: 52, unsentBytes: 144, size: 148 };
/** The kernel would queue megabytes for a client that does not read, and charge them to the node's cgroup. */
const MAX_UNSENT_BYTES = 128 * 1024;

const NAME_CALL = { parameters: ["i32", "buffer", "buffer"], result: "i32" } as const;
const CALLS = {
  getsockname: NAME_CALL,
  getpeername: NAME_CALL,
  getsockopt: { parameters: ["i32", "i32", "i32", "buffer", "buffer"], result: "i32" },
  setsockopt: { parameters: ["i32", "i32", "i32", "buffer", "u32"], result: "i32" },
  shutdown: { parameters: ["i32", "i32"], result: "i32" },
} as const;

export class HttpSockets implements Disposable {
  readonly #library = Deno.dlopen(LIBC, CALLS);
  /** By remote port: how many requests are being answered. Two clients with one port at worst keep an idle one open. */
  readonly #answering = new Map<number, number>();
  readonly #result = new Uint8Array(INFO.size);
  readonly #view = new DataView(this.#result.buffer);
  readonly #length = new Uint32Array(1);

  constructor(private readonly address: Address) {}

  /** Keeps the connection from counting as idle until the reply is complete. */
  track(
    request: Request,
    port: number,
    reply: Response | Promise<Response>,
    info: Deno.ServeHandlerInfo,
  ): Response | Promise<Response> {
    if (reply instanceof Response) return reply;
    const answering = this.#answering;
    answering.set(port, (answering.get(port) ?? 0) + 1);
    const end = () => {
      const count = answering.get(port)! - 1;
      if (count > 0) answering.set(port, count);
      else answering.delete(port);
    };
    // Only a read has a reply that goes on, and `completed` is too slow for every write.
    (request.method === "GET" ? info.completed : reply).then(end, end);
    return reply;
  }

  list(): HttpSocket[] {
    const { getpeername, getsockopt, setsockopt, shutdown } = this.#library.symbols;
    const view = this.#view;
    const sockets: HttpSocket[] = [];
    for (let descriptor = descriptorTableSize() - 1; descriptor >= 0; descriptor--) {
      if (!this.#isOnPort(descriptor)) continue;
      if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, this.#result, this.#wholeResult()) !== 0) continue;
      const state = view.getUint8(INFO.state);
      if (state === LISTENING) {
        // Connections inherit it.
        setsockopt(descriptor, IPPROTO_TCP, TCP_NOTSENT_LOWAT, Uint32Array.of(MAX_UNSENT_BYTES), 4);
      }
      if (state !== ESTABLISHED) continue;
      const silentMs = Math.min(view.getUint32(INFO.sentMs, true), view.getUint32(INFO.receivedMs, true));
      const stalledMs = view.getUint32(INFO.unsentBytes, true) > 0 ? view.getUint32(INFO.sentMs, true) : undefined;
      if (getpeername(descriptor, this.#result, this.#wholeResult()) !== 0) continue;
      const remotePort = view.getUint16(2);
      const idleMs = this.#answering.has(remotePort) || stalledMs !== undefined ? undefined : silentMs;
      // Deno owns the descriptor, and closes it once it sees the end.
      sockets.push({ remotePort, idleMs, stalledMs, close: () => void shutdown(descriptor, SHUT_RDWR) });
    }
    return sockets;
  }

  [Symbol.dispose](): void {
    this.#library.close();
  }

  #isOnPort(descriptor: number): boolean {
    if (this.#library.symbols.getsockname(descriptor, this.#result, this.#wholeResult()) !== 0) return false;
    const family = this.#view.getUint16(0, true);
    if ((family !== AF_INET && family !== AF_INET6) || this.#view.getUint16(2) !== this.address.port) return false;
    // Another listener may have the same port on another address.
    const { host } = this.address;
    if (host === "::") return family === AF_INET6;
    if (family === AF_INET) return host === "0.0.0.0" || host === this.#result.subarray(4, 8).join(".");
    const groups = this.#result.subarray(8, 24).toHex().match(/..../g)!;
    return new URL(`http://[${groups.join(":")}]`).hostname === `[${host}]`;
  }

  #wholeResult(): Uint32Array<ArrayBuffer> {
    return this.#length.fill(INFO.size);
  }
}

let lastTableSize = 1024;

/** Trying each descriptor is quicker than listing them, and works when none is left to list them with. */
function descriptorTableSize(): number {
  try {
    return lastTableSize = Number(/^FDSize:\s*(\d+)/m.exec(Deno.readTextFileSync("/proc/self/status"))![1]);
  } catch {
    return Math.max(65_536, lastTableSize);
  }
}
