/** The Linux calls that Deno lacks. */
export interface Libc extends Disposable {
  /** Reads only what the page cache holds, so it never blocks. Returns the count, which may be 0. */
  readCached(file: number, into: Uint8Array, position: number): number;
  /** Whether the page cache holds every byte of a range. The file must be one that this process may write. */
  isCached(file: number, position: number, length: number): boolean;
  /** Sends what the socket has room for, without waiting for the disk on this thread. Returns 0 if it is full or broken. */
  sendfile(socket: number, file: number, position: number, length: number, isCached: boolean): Promise<number>;
  /** Sends what the socket has room for, at once. Returns 0 if it is full or broken. */
  send(socket: number, bytes: Uint8Array, length: number): number;
  /** Writes from the thread pool. Returns the count, which is 0 after any error. */
  writeInPool(file: number, bytes: Uint8Array, position: number): Promise<number>;
  /** Reserves a file's blocks without writing them. Returns false if it could not. */
  fallocate(file: number, bytes: number): boolean;
  /** The size of a file system, and what of it is free. Undefined after any error. */
  space(path: string): { totalBytes: number; freeBytes: number } | undefined;
  /** Whether the kernel holds its clock to be synchronised, as it does while an NTP or PTP client keeps telling it so. */
  isClockSynchronized(): boolean;
}

export const LIBC = "libc.so.6";
const RWF_NOWAIT = 8;
const PROT_READ = 1;
const MAP_SHARED = 1;
const MSG_DONTWAIT = 0x40;
const MSG_NOSIGNAL = 0x4000;
const RLIMIT_NOFILE = 7;
const TIME_ERROR = 5;
const TIMEX_BYTES = 208;
const STATVFS_WORDS = 14;
/** A longer send would hold up the event loop, and is worth a trip to the thread pool. */
const MAX_DIRECT_SEND_BYTES = 2 * 1024 * 1024;
const MAX_PAGES_IN_PROBE = 4096;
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
    mmap: { parameters: ["pointer", "usize", "i32", "i32", "i32", "i64"], result: "isize" },
    mincore: { parameters: ["isize", "usize", "buffer"], result: "i32" },
    munmap: { parameters: ["isize", "usize"], result: "i32" },
    getpagesize: { parameters: [], result: "i32" },
    send: { parameters: ["i32", "buffer", "usize", "i32"], result: "i32" },
    sendfile: SENDFILE,
    sendfileInPool: { ...SENDFILE, name: "sendfile", nonblocking: true },
    pwrite: { parameters: ["i32", "buffer", "usize", "i64"], result: "i32", nonblocking: true },
    fallocate: { parameters: ["i32", "i32", "i64", "i64"], result: "i32" },
    statvfs: { parameters: ["buffer", "buffer"], result: "i32" },
    adjtimex: { parameters: ["buffer"], result: "i32" },
    dup: { parameters: ["i32"], result: "i32" },
    close: { parameters: ["i32"], result: "i32" },
  });
  const { preadv2, mmap, mincore, munmap, send, sendfile, sendfileInPool, pwrite, fallocate, adjtimex, dup, close } =
    library.symbols;
  const iovec = new BigUint64Array(2);
  const pageBytes = library.symbols.getpagesize();
  const probe = new Uint8Array(MAX_PAGES_IN_PROBE);

  function readCached(file: number, into: Uint8Array, position: number): number {
    iovec[0] = Deno.UnsafePointer.value(Deno.UnsafePointer.of(into as Uint8Array<ArrayBuffer>));
    iovec[1] = BigInt(into.length);
    return Math.max(0, preadv2(file, iovec, 1, BigInt(position), RWF_NOWAIT));
  }

  /** The mapping is never touched. A trial read would not do, since a fast disk may serve it even with RWF_NOWAIT. */
  function arePagesCached(file: number, firstPage: number, count: number): boolean {
    const length = BigInt(count * pageBytes);
    const address = mmap(null, length, PROT_READ, MAP_SHARED, file, BigInt(firstPage * pageBytes));
    if (address === -1n) return false;
    const isKnown = mincore(address, length, probe) === 0;
    munmap(address, length);
    for (let page = 0; page < count; page++) if ((probe[page] & 1) === 0) return false;
    return isKnown;
  }

  return {
    readCached,

    isCached(file, position, length) {
      const endPage = Math.ceil((position + length) / pageBytes);
      for (let page = Math.floor(position / pageBytes); page < endPage; page += probe.length) {
        if (!arePagesCached(file, page, Math.min(probe.length, endPage - page))) return false;
      }
      return true;
    },

    send: (socket, bytes, length) =>
      Math.max(0, send(socket, bytes as Uint8Array<ArrayBuffer>, BigInt(length), MSG_DONTWAIT | MSG_NOSIGNAL)),
    writeInPool: async (file, bytes, position) =>
      Math.max(0, await pwrite(file, bytes as Uint8Array<ArrayBuffer>, BigInt(bytes.length), BigInt(position))),
    fallocate: (file, bytes) => fallocate(file, 0, 0n, BigInt(bytes)) === 0,

    space(path) {
      const fields = new BigUint64Array(STATVFS_WORDS);
      if (library.symbols.statvfs(new TextEncoder().encode(`${path}\0`), fields) !== 0) return undefined;
      const [_bsize, frsize, blocks, _bfree, bavail] = fields;
      return { totalBytes: Number(blocks * frsize), freeBytes: Number(bavail * frsize) };
    },

    isClockSynchronized() {
      // With all its fields zero, the call changes nothing and needs no privilege.
      const state = adjtimex(new Uint8Array(TIMEX_BYTES));
      return state >= 0 && state !== TIME_ERROR;
    },

    async sendfile(socket, file, position, length, isCached) {
      const range = [BigInt64Array.of(BigInt(position)), BigInt(length)] as const;
      if (length <= MAX_DIRECT_SEND_BYTES && isCached) {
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
