import type { Address, Connection, FileSlice } from "../mod.ts";
import { DenoSlice } from "./file.ts";
import type { Libc } from "./libc.ts";

/** Smaller parts are gathered in a buffer of this size, which costs less than a system call for each. */
const CHUNK_BYTES = 64 * 1024;
const MAX_SPARE_CHUNKS = 16;
/** A socket seldom takes more at once, and each call first looks for all its pages in the cache. */
const MAX_SENDFILE_BYTES = 8 * 1024 * 1024;

const SENT = Promise.resolve();

const spareChunks: Uint8Array[] = [];
/** Shared by all connections, each of which is done with it before it returns. */
let joined: Uint8Array | undefined;

export class DenoConnection implements Connection {
  readonly localAddress: Address;
  readonly remoteAddress: Address;
  readonly #descriptor: number | undefined;
  #closed = false;

  constructor(private readonly socket: Deno.TcpConn | Deno.TlsConn, private readonly libc: Libc | undefined) {
    this.localAddress = toAddress(socket.localAddr);
    this.remoteAddress = toAddress(socket.remoteAddr);
    if (!("setNoDelay" in socket)) return;
    this.#descriptor = descriptorOf(socket);
    socket.setNoDelay(true);
    socket.setKeepAlive(true);
  }

  read(into: Uint8Array): Promise<number> {
    return this.socket.read(into).then((count) => count ?? 0, () => 0);
  }

  send(parts: readonly (Uint8Array | FileSlice)[]): Promise<void> {
    const { libc } = this;
    const length = libc && this.#descriptor !== undefined && !this.#closed ? joinIfSmall(parts) : undefined;
    if (length !== undefined) {
      // Most replies fit the socket's buffer, and so need neither memory of their own nor a turn of the event loop.
      const sent = libc!.send(this.#descriptor!, joined!, length);
      return sent === length ? SENT : this.#write(joined!.slice(sent, length));
    }
    return parts.length === 1 && parts[0] instanceof Uint8Array ? this.#write(parts[0]) : this.#gather(parts);
  }

  close(): void {
    if (!this.#closed) this.socket.close();
    this.#closed = true;
  }

  async #gather(parts: readonly (Uint8Array | FileSlice)[]): Promise<void> {
    const chunk = spareChunks.pop() ?? new Uint8Array(CHUNK_BYTES);
    let filled = 0;
    const flush = async () => {
      await this.#write(chunk.subarray(0, filled));
      filled = 0;
    };

    for (const part of parts) {
      for (let sent = 0; sent < part.length;) {
        if (part.length - sent >= CHUNK_BYTES) {
          await flush();
          sent += await this.#sendInPlace(part, sent);
        }
        // After a `sendfile` that filled the socket, this chunk does the waiting, where it holds up no thread.
        const room = chunk.subarray(filled, filled + part.length - sent);
        if (part instanceof Uint8Array) room.set(part.subarray(sent, sent + room.length));
        else await part.read(room, sent);
        sent += room.length;
        filled += room.length;
        if (filled === CHUNK_BYTES) await flush();
      }
    }
    await flush();
    if (spareChunks.length < MAX_SPARE_CHUNKS) spareChunks.push(chunk);
  }

  /** Sends as much of the part as can go without copying, and returns the count. */
  async #sendInPlace(part: Uint8Array | FileSlice, skip: number): Promise<number> {
    if (part instanceof Uint8Array) {
      await this.#write(part.subarray(skip));
      return part.length - skip;
    }
    const { libc } = this;
    const socket = this.#descriptor;
    if (!libc || socket === undefined || this.#closed || !(part instanceof DenoSlice)) return 0;
    const position = part.position + skip;
    const length = Math.min(part.length - skip, MAX_SENDFILE_BYTES);
    const isCached = part.file.wasJustCached(position, length);
    return await part.file.withReader((file) => libc.sendfile(socket, file, position, length, isCached));
  }

  async #write(bytes: Uint8Array): Promise<void> {
    for (let sent = 0; sent < bytes.length;) sent += await this.socket.write(sent ? bytes.subarray(sent) : bytes);
  }
}

/** Copies the parts to `joined` and returns their length, if they are all in memory and fit. */
function joinIfSmall(parts: readonly (Uint8Array | FileSlice)[]): number | undefined {
  let length = 0;
  for (const part of parts) {
    if (!(part instanceof Uint8Array) || length + part.length > CHUNK_BYTES) return undefined;
    (joined ??= new Uint8Array(CHUNK_BYTES)).set(part, length);
    length += part.length;
  }
  return length || undefined;
}

export function toAddress({ hostname, port }: Deno.NetAddr): Address {
  return { host: hostname.replace(/^::ffff:(?=\d+\.)/, ""), port };
}

/** Deno keeps the descriptor of an accepted connection under a private symbol. */
function descriptorOf(socket: Deno.TcpConn): number | undefined {
  const key = Object.getOwnPropertySymbols(socket).find((symbol) => symbol.description === "Deno.internal.fd");
  return (key && Reflect.get(socket, key)) ?? undefined;
}
