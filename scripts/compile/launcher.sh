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
  # Under systemd, which ignores SIGPIPE, tail would complain when head has had enough.
  mkdir "$files" &&
    tail -c $((runtime_bytes + bundle_bytes)) <"$0" 2>/dev/null | head -c $runtime_bytes | gzip -d >"$files/rivulet" &&
    tail -c $bundle_bytes <"$0" | gzip -d >"$files/rivulet.mjs" &&
    chmod u+x "$files/rivulet" &&
    sync "$files/rivulet" "$files/rivulet.mjs" "$files" || exit
  # One rename publishes the synced files. It fails if another start got there first, whose copy is as good.
  mv "$files" "$cache/" 2>/dev/null || [ -d "$unpacked" ]
)

# Builds of 0.1.0 take no lock. Linux refuses to open a running program for writing, except for a few releases.
is_running() {
  for exe in /proc/[0-9]*/exe; do [ "$exe" -ef "$1" ] && return; done
  [ -e "$1" ] && ! true >>"$1"
}

# Removes the other builds that nothing runs, and what a power cut has left of an unpacking.
sweep() {
  for old in "$cache"/????????????????????????????????; do
    [ "$old" != "$unpacked" ] && [ -f "$old/rivulet.mjs" ] && flock -n "$old" true && ! is_running "$old/rivulet" &&
      trash=$(mktemp -d "$cache/unpacking.XXXXXX") && mv "$old" "$trash/" &&
      sync "$cache" # So that no half of it keeps its name.
  done
  for old in "$cache"/unpacking.??????; do [ -d "$old" ] && rm -rf "$old"; done
}

[ -d "$cache" ] || (umask 077 && mkdir -p "$cache") || fail "set XDG_CACHE_HOME to a directory that you can write to"
# Whoever controls this directory chooses the code that runs.
[ -O "$cache" ] && [ ! -L "$cache" ] || fail "it is a link or another user's; set XDG_CACHE_HOME to a directory of yours"
# Starts take turns from here, so that none loses its build before it has locked it. Without flock, nothing is removed.
exec 8<"$cache"
{ flock 8 && sweep; } 2>/dev/null
[ -d "$unpacked" ] || unpack || fail "check that there is room, and that this file was copied whole"
exec 9<"$unpacked" # The broker inherits this lock.
flock -s 9 2>/dev/null
exec 8<&-

unset DENO_V8_FLAGS # The compiled form ignores it too.
# Each further arena of malloc would keep megabytes that a compiler thread has used once.
export MALLOC_ARENA_MAX=1
export DENO_DIR="$unpacked/deno-cache" DENO_NO_PACKAGE_JSON=1 DENO_NO_UPDATE_CHECK=1
exec "$unpacked/rivulet" run @RUNTIME_FLAGS@ "$unpacked/rivulet.mjs" "$@"
