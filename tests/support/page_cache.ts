import { closeSync, openSync } from "node:fs";

const POSIX_FADV_DONTNEED = 4;

/** Asks Linux to drop a synced range of a file from the page cache. A file system that lives in memory keeps it. */
export function evictFromPageCache(path, position, length) {
  if (Deno.build.os !== "linux") return;
  const libc = Deno.dlopen("libc.so.6", { posix_fadvise: { parameters: ["i32", "i64", "i64", "i32"], result: "i32" } });
  const descriptor = openSync(path, "r");
  libc.symbols.posix_fadvise(descriptor, BigInt(position), BigInt(length), POSIX_FADV_DONTNEED);
  closeSync(descriptor);
  libc.close();
}
