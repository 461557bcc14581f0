/** docs/building.md gives the reason for each. The `start` task in deno.json repeats them. */
export const V8_FLAGS = [
  "--max-semi-space-size=4",
  "--heap-growing-percent=25",
  "--no-allocation-site-pretenuring",
  "--max-large-page-pool-size=4",
  "--expose-gc",
];

/** What both forms of the executable, and the npm package, give to Deno. */
export const RUNTIME_FLAGS = [
  // `sendfile` needs FFI, and a program that may call libc gains nothing from a narrower list.
  "--allow-all",
  `--v8-flags=${V8_FLAGS.join(",")}`,
  // A long poll asks `request.signal` whether its client has gone, and without this Deno prints a warning.
  "--unstable-no-legacy-abort",
  // The cache costs memory. And a compiled executable would run whatever it found in the shared temporary directory.
  "--no-code-cache",
  // The bundle is the whole program: no deno.json, package or URL has a say in it.
  "--no-config",
  "--no-lock",
  "--no-npm",
  "--no-remote",
];
