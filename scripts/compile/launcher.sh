#!/bin/sh
# Rivulet, self-extracting. Two gzip streams follow this script: the Deno runtime, then the program.
content_id=@CONTENT_ID@
runtime_bytes=@RUNTIME_BYTES@
bundle_bytes=@BUNDLE_BYTES@

if [ -n "${XDG_CACHE_HOME:-$HOME}" ]; then
  cache=${XDG_CACHE_HOME:-$HOME/.cache}/rivulet
else # A system service has no HOME.
  cache=${TMPDIR:-/tmp}/rivulet-$(id -u)
fi
unpacked=$cache/$content_id

fail() {
  printf 'Cannot unpack Rivulet into %s: %s\n' "$cache" "$1" >&2
  exit 1
}

# A subshell, so that the broker inherits neither the umask nor the traps.
unpack() (
  umask 077
  staging=$(mktemp -d "$cache/unpacking.XXXXXX") || exit
  trap 'rm -rf "$staging"' EXIT
  trap 'exit 1' HUP INT TERM
  files=$staging/$content_id
  mkdir "$files" &&
    tail -c $((runtime_bytes + bundle_bytes)) <"$0" | head -c $runtime_bytes | gzip -d >"$files/rivulet" &&
    tail -c $bundle_bytes <"$0" | gzip -d >"$files/rivulet.mjs" &&
    chmod u+x "$files/rivulet" &&
    sync "$files/rivulet" "$files/rivulet.mjs" "$files" || exit
  # One rename publishes the synced files. It fails if another start got there first, whose copy is as good.
  mv "$files" "$cache/" 2>/dev/null || [ -d "$unpacked" ]
)

[ -d "$cache" ] || (umask 077 && mkdir -p "$cache") || fail "set XDG_CACHE_HOME to a directory that you can write to"
# Whoever controls this directory chooses the code that runs.
[ -O "$cache" ] && [ ! -L "$cache" ] || fail "it is a link or another user's; set XDG_CACHE_HOME to a directory of yours"
[ -d "$unpacked" ] || unpack || fail "check that there is room, and that this file was copied whole"

unset DENO_V8_FLAGS # The compiled form ignores it too.
export DENO_DIR="$unpacked/code-cache" DENO_NO_PACKAGE_JSON=1 DENO_NO_UPDATE_CHECK=1
exec "$unpacked/rivulet" run @RUNTIME_FLAGS@ "$unpacked/rivulet.mjs" "$@"
