/** The Linux calls that Deno lacks. */
export interface Libc extends Disposable {
  /** Reads only what the page cache holds, so it never blocks. Returns the count, which may be 0. */
  readCached(file: number, into: Uint8Array, position: number): number;
  /** Sends what the socket has room for, without waiting for the disk on this thread. Returns 0 if it is full or broken. */
  sendfile(socket: number, file: number, position: number, length: number): Promise<number>;
  /** Reserves a file's blocks without writing them. Returns false if it could not. */
  fallocate(file: number, bytes: number): boolean;
  /** Whether the kernel holds its clock to be synchronised, as it does while an NTP or PTP client keeps telling it so. */
  isClockSynchronized(): boolean;
}

export const LIBC = "libc.so.6";
const RWF_NOWAIT = 8;
const RLIMIT_NOFILE = 7;
const TIME_ERROR = 5;
const TIMEX_BYTES = 208;
/** A longer send would hold up the event loop, and is worth a trip to the thread pool. */
const MAX_DIRECT_SEND_BYTES = 2 * 1024 * 1024;
/** Linux's default read-ahead, and so about the least that a stray read brings into the page cache. */
const PROBE_STEP_BYTES = 128 * 1024;
const SENDFILE = { parameters: ["i32", "i32", "buffer", "usize"], result: "i32" } as const;

export function canCallLibc(): boolean {
  return Deno.build.os === "linux" && Deno.permissions.querySync({ name: "ffi" }).state === "granted";
}

/** Raises the soft limit to the hard one. `deno run` does so by itself, but a compiled executable does not. */
export function raiseOpenFileLimit(): void {
  if (!canCallLibc()) return;
  const signature = { parameters: ["i32", "buffer"], result: "i32" } as const;
  const library = Deno.dlopen(LIBC, { getrlimit: signature, setrlimit: signature });
  const { getrlimit, setrlimit } = library.symbols;
  const softAndHard = new BigUint64Array(2);
  if (getrlimit(RLIMIT_NOFILE, softAndHard) === 0) setrlimit(RLIMIT_NOFILE, softAndHard.fill(softAndHard[1]));
  library.close();
}

/** Returns malloc's free pages to the system. */
export function trimHeap(): void {
  if (!canCallLibc()) return;
  const library = Deno.dlopen(LIBC, { malloc_trim: { parameters: ["usize"], result: "i32" } });
  library.symbols.malloc_trim(0n);
  library.close();
}

export function loadLibc(): Libc | undefined {
  if (!canCallLibc()) return undefined;
  // Results are declared as 32 bits, which Linux never exceeds in one call, to spare a BigInt.
  const library = Deno.dlopen(LIBC, {
    preadv2: { parameters: ["i32", "buffer", "i32", "i64", "i32"], result: "i32" },
    sendfile: SENDFILE,
    sendfileInPool: { ...SENDFILE, name: "sendfile", nonblocking: true },
    fallocate: { parameters: ["i32", "i32", "i64", "i64"], result: "i32" },
    adjtimex: { parameters: ["buffer"], result: "i32" },
    dup: { parameters: ["i32"], result: "i32" },
    close: { parameters: ["i32"], result: "i32" },
  });
  const { preadv2, sendfile, sendfileInPool, fallocate, adjtimex, dup, close } = library.symbols;
  const iovec = new BigUint64Array(2);
  const probe = new Uint8Array(new ArrayBuffer(1));

  function readCached(file: number, into: Uint8Array, position: number): number {
    iovec[0] = Deno.UnsafePointer.value(Deno.UnsafePointer.of(into as Uint8Array<ArrayBuffer>));
    iovec[1] = BigInt(into.length);
    return Math.max(0, preadv2(file, iovec, 1, BigInt(position), RWF_NOWAIT));
  }

  /** By samples. The ends alone would not do: finding a range reads just those, as does sending its neighbours. */
  function isCached(file: number, position: number, length: number): boolean {
    const last = position + length - 1;
    for (let at = position; at < last; at += PROBE_STEP_BYTES) if (readCached(file, probe, at) === 0) return false;
    return readCached(file, probe, last) === 1;
  }

  return {
    readCached,
    fallocate: (file, bytes) => fallocate(file, 0, 0n, BigInt(bytes)) === 0,

    isClockSynchronized() {
      // With all its fields zero, the call changes nothing and needs no privilege.
      const state = adjtimex(new Uint8Array(TIMEX_BYTES));
      return state >= 0 && state !== TIME_ERROR;
    },

    async sendfile(socket, file, position, length) {
      const range = [BigInt64Array.of(BigInt(position)), BigInt(length)] as const;
      if (length <= MAX_DIRECT_SEND_BYTES && isCached(file, position, length)) {
        return Math.max(0, sendfile(socket, file, ...range));
      }
      // If the connection closed while this call queued, its descriptor could pass to another client.
      const ownSocket = dup(socket);
      if (ownSocket < 0) return 0;
      try {
        return Math.max(0, await sendfileInPool(ownSocket, file, ...range));
      } finally {
        close(ownSocket);
      }
    },

    [Symbol.dispose]: () => library.close(),
  };
}
