#!/bin/sh
# The `rivulet` of the npm package. It becomes Deno, so that signals and the exit code are the program's own.
here=$(dirname "$(readlink -f "$0")")

# The search that Node.js makes for a package. Only the one for this architecture is installed.
directory=$here
while [ -n "$directory" ]; do
  for deno in "$directory"/node_modules/@deno/linux-*-glibc/deno; do
    [ -x "$deno" ] || continue
    unset DENO_V8_FLAGS
    export DENO_NO_PACKAGE_JSON=1 DENO_NO_UPDATE_CHECK=1
    exec "$deno" run @RUNTIME_FLAGS@ "$here/rivulet.mjs" "$@"
  done
  directory=${directory%/*}
done

echo "Cannot find the Deno that comes with Rivulet: install it again without --omit=optional, on x86-64 or arm64 Linux with glibc" >&2
exit 1
