/**
 * The outside world. `broker`, `storage` and `protocol` reach files, sockets, time and randomness only through these
 * interfaces, so the same code runs on Deno (`deno/`) and in the simulator.
 */
import type { Histogram } from "./histogram.ts";

export interface Host {
  readonly disk: Disk;
  readonly network: Network;
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
  /** Where this user's nodes may keep notes apart from their data, the best first. Any may be missing or read-only. */
  readonly stateDirectories: readonly string[];
  /** What the process may use before it is killed, which is huge unless its cgroup has a limit. */
  readonly memoryLimitBytes: number;
  /** Only where the process is one node and nothing else, so that all of its memory is that node's. */
  readonly resident?: ResidentMemory;
  /** Tells of memory that will soon be dropped, which the runtime would otherwise let pile up. */
  countGarbage(bytes: number): void;
  /** For monitoring alone: nothing may depend on these, or a simulation would not replay. */
  measureProcess(): Promise<ProcessFigures>;
}

/** What the process really holds, garbage included. */
export interface ResidentMemory {
  /** How much more fits the limit. It is cheap to ask. */
  roomBytes(): number;
  /** From now on, garbage is given back before it can take the process past the limit. */
  keepWithin(limitBytes: number): void;
  /** Whether so much more fits the limit, or the one given, if need be once garbage has been given back. */
  makeRoom(bytes: number, limitBytes?: number): boolean;
}

/** Totals are since the start, except that collections and delays count only while somebody keeps asking. */
export interface ProcessFigures {
  readonly cpuMs: number;
  readonly residentBytes: number;
  readonly heapUsedBytes: number;
  readonly heapTotalBytes: number;
  readonly externalBytes: number;
  readonly collections: number;
  readonly collectingMs: number;
  readonly loopDelays: Histogram;
  /** The rest are missing where the system does not tell. */
  readonly loopIdleMs?: number;
  readonly openFiles?: number;
  readonly maxOpenFiles?: number;
  readonly diskReadBytes?: number;
  readonly diskWrittenBytes?: number;
}

export interface Clock {
  /** For deadlines. Never stored. */
  monotonicMs(): number;
  /** For record timestamps. May jump either way. */
  wallMs(): number;
  /** The wall clock, but only while the system says that it is synchronised with a time source. */
  synchronizedWallMs(): number | undefined;
  /** Calls back once, unless disposed of first. Any delay is allowed, however long. */
  after(delayMs: number, callback: () => void): Disposable;
  /**
   * Resolves once the sockets that are ready have been served, which is far sooner than a timer of 0 fires.
   * In a chain of these, Deno looks at its sockets only every 62nd time. So long steps need a timer between them.
   */
  nextTurn(): Promise<void>;
}

export interface Random {
  /** Fit for secrets on a real host. */
  bytes(length: number): Uint8Array;
  /** At least 0 and below 1. */
  fraction(): number;
}

/** One line per call. Quote text that a client chose with `JSON.stringify`. */
export interface Logger {
  debug(message: string): void;
  info(message: string): void;
  warn(message: string): void;
  error(message: string): void;
  /** Leaves out what is less severe from now on. An application's own logger has none, and gets every event. */
  setLevel?(level: LogLevelName): void;
}

export type LogLevelName = "debug" | "info" | "warn" | "error";

/** Nothing here is durable until synced: a file's bytes by `DiskFile.sync`, its name by `syncDirectory`. */
export interface Disk {
  /** Opens a file that exists. Handles are cheap: the host bounds how many descriptors stand behind them. */
  open(path: string): DiskFile;
  /** Makes an empty file, emptying any that is there. */
  create(path: string): DiskFile;
  /** Opens a file that exists, to overwrite blocks that have been written before. */
  openDurable(path: string): DurableFile;
  exists(path: string): boolean;
  /** The absolute path with its symbolic links followed, as far as it exists. */
  realPath(path: string): string;
  /** For a small file of the operator's, which may be read-only. */
  readFile(path: string): Promise<Uint8Array>;
  /** The names in a directory, sorted. */
  list(directory: string): string[];
  /** Also makes missing parents. */
  makeDirectory(path: string): void;
  /** Close the files concerned first. */
  rename(from: string, to: string): void;
  /** Removes a file or a whole directory, if it exists. Close the files concerned first. */
  remove(path: string): Promise<void>;
  syncDirectory(path: string): Promise<void>;
  /**
   * Takes an exclusive lock that ends with the process, or returns undefined if another holds it. Until then, paths in the
   * lock's directory fail with ESTALE if another directory takes its place.
   */
  lock(path: string): Disposable | undefined;
  /** Gives a file, which is made if need be, that size and the disk space for it. Its content is of no use. */
  allocate(path: string, bytes: number): void;
  /** The bytes in a file, or in all the files below a directory. Links are not followed, and what is gone counts as 0. */
  sizeOf(path: string): number;
  space(path: string): { totalBytes: number; freeBytes: number };
}

export interface DiskFile extends Disposable {
  readonly size: number;
  /** Rises whenever a read, a send or `isCached` may have found a part of the file missing from the page cache. */
  readonly cacheMisses: number;
  /** Whether the page cache holds all of a range. False where the system does not tell. */
  isCached(position: number, length: number): boolean;
  /** Writes all of `bytes`, or throws having written any part of them. */
  write(bytes: Uint8Array, position: number): void;
  /** Fills `into`, short only at the end of the file, and returns the count. Never blocks the event loop. */
  read(into: Uint8Array, position: number): Promise<number>;
  truncate(size: number): void;
  /** Vouches only for what was written before the call. Rejects with a `SyncError`. Let it end before closing. */
  sync(): Promise<void>;
  /** A range to send later. It stays readable until disposed of, even if the file is closed and removed. */
  slice(position: number, length: number): FileSlice;
}

/** The unit in which a `DurableFile` is written. */
export const BLOCK_BYTES = 4096;

export interface DurableFile extends Disposable {
  /** Writes whole blocks, and resolves once they are on disk. `bytes` may be reused at once. One call at a time. */
  write(bytes: Uint8Array, position: number): Promise<void>;
}

export interface FileSlice extends Disposable {
  readonly length: number;
  /** Fills `into` from `skip` bytes into the slice, or throws if the file has become too short. */
  read(into: Uint8Array, skip: number): Promise<void>;
}

export interface Address {
  readonly host: string;
  readonly port: number;
}

export interface Network {
  listen(address: Address, onConnection: (connection: Connection) => void): Listener;
  serveHttp(
    address: Address,
    respond: (request: Request, remoteAddress: Address) => Response | Promise<Response>,
    tls?: TlsServer,
  ): HttpListener;
  /** Throws an error that says why `tls` is of no use. */
  tlsServer(tls: ServerTls): TlsServer;
  /** The timeout covers looking up a name, trying each of its addresses and, with `tls`, the handshake. */
  connect(address: Address, timeoutMs: number, tls?: ClientTls): Promise<Connection>;
  /** The names that `connect` was given lately, and whose last look-up failed. */
  unresolvedNames(): UnresolvedName[];
  /** Announces `own` on the LAN under a cluster's name, and reports the addresses that others announce, again and again. */
  discover(cluster: string, own: Address, onFound: (address: Address) => void): Disposable;
}

export interface UnresolvedName {
  readonly name: string;
  readonly reason: string;
  /** The last good answer, which stays in use. Empty if there has been none. */
  readonly lastAddresses: readonly string[];
}

/** All in PEM. */
export interface ClientTls {
  /** Trusted besides the public authorities, which Deno cannot leave out for one connection. By default the system's. */
  readonly caCertificates?: string;
  readonly certificateChain?: string;
  /** Not encrypted. */
  readonly key?: string;
}

/** All in PEM. Blocks of other kinds are passed over, so one text may serve as both chain and key. */
export interface ServerTls {
  readonly certificateChain: string;
  readonly key: string;
  readonly keyPassword?: string;
  /** The only ones that may vouch for a client. */
  readonly caCertificates?: string;
}

export type ClientAuth = "none" | "requested" | "required";

/** By the wall clock. */
export interface Validity {
  readonly fromMs: number;
  readonly untilMs: number;
}

export interface TlsServer {
  /** When both its own certificate and the intermediate ones that it sends are valid. */
  readonly validity: Validity;
  /** Applies to later connections. Throws, and changes nothing, if `tls` is of no use. */
  renew(tls: ServerTls): void;
  /**
   * Shakes hands for as long as `plain` stays open. Resolves with nothing if the client leaves without a word, and
   * rejects with the reason if it is refused. Either closes `plain`.
   */
  accept(plain: Connection, clientAuth: ClientAuth): Promise<Connection | undefined>;
}

export interface Listener extends AsyncDisposable {
  /** As bound, so with the real port where 0 was asked for. */
  readonly address: Address;
}

export interface HttpListener extends Listener {
  /** The connections that are open now. Missing where the system does not show them. */
  sockets?(): HttpSocket[];
}

/** Valid until the next `await`. */
export interface HttpSocket {
  readonly remotePort: number;
  /** How long no data has moved either way. Undefined while a request is being answered. */
  readonly idleMs?: number;
  /** Set while a reply waits for the client to read: how long none of it has gone. */
  readonly stalledMs?: number;
  /** What has been written is still delivered. */
  close(): void;
}

export interface Connection {
  readonly localAddress: Address;
  readonly remoteAddress: Address;
  /** Of the certificate that a TLS client has proved, in the form of RFC 2253. */
  readonly clientSubject?: string;
  /** Returns the count read, or 0 once the connection has ended for any reason. One call at a time. */
  read(into: Uint8Array): Promise<number>;
  /** Sends all parts, or rejects. One call at a time. The caller still owns the slices. */
  send(parts: readonly (Uint8Array | FileSlice)[]): Promise<void>;
  /** May be called more than once. */
  close(): void;
}

/** A problem for the operator to mend. The message is one line with action, cause and remedy, shown without a stack. */
export class StartupError extends Error {
  override name = "StartupError";
}

/** A file was used after its owner had closed it, as a reader does from under which a segment is removed. */
export class ClosedError extends Error {
  override name = "ClosedError";
}

/** A client of a `TlsServer` has sent something other than a handshake. */
export class NotTlsError extends Error {
  override name = "NotTlsError";
}

/** Has no `errno` name of its own: whatever the cause, the kernel may have dropped the data, and a retry would lie. */
export class SyncError extends Error {
  override name = "SyncError";

  constructor(path: string, cause: unknown) {
    super(`syncing ${path} failed: ${messageOf(cause)}`, { cause });
  }
}

/** The `errno` name of a failed host call, such as `ENOSPC`. */
export function errnoOf(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  if ("code" in error) return typeof error.code === "string" ? error.code : undefined;
  // Deno names only the common ones. The rest, which include a corrupt file system's, are known by its wording alone.
  const number = /^[^:]+ \(os error (\d+)\)/.exec(error.message)?.[1];
  return number && (number === "122" ? "EDQUOT" : `E${number}`);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}
