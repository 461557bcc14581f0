/**
 * The budget's shares count what is in use. V8 and malloc also keep what was used before, and neither knows the limit. So
 * a process that is one node watches what it really holds, and gives the rest back in time.
 */
import type { ResidentMemory } from "../mod.ts";
import { shedMemory } from "./shed_memory.ts";

const MIB = 1024 * 1024;
/** For the pages of the executable that a busy node runs, and what the kernel holds for it. */
const CODE_BYTES = 40 * MIB;
const LOOK_INTERVAL_MS = 200;
/** A node that is full of state gains nothing from collecting sooner. */
const MIN_GROWTH_BYTES = 6 * MIB;

/** Undefined where the system does not tell, which Deno also requires every permission for. */
export function residentMemory(): ResidentMemory | undefined {
  try {
    anonymousBytes();
  } catch {
    return undefined;
  }
  let ceilingBytes = Infinity;
  let liveBytes = 0;
  const shed = () => {
    shedMemory();
    liveBytes = anonymousBytes();
  };
  const look = () => {
    const bytes = anonymousBytes();
    liveBytes = Math.min(liveBytes, bytes);
    if (bytes - liveBytes > Math.max(MIN_GROWTH_BYTES, (ceilingBytes - liveBytes) / 2)) shed();
  };
  return {
    keepWithin(limitBytes) {
      ceilingBytes = limitBytes - CODE_BYTES;
      Deno.unrefTimer(setInterval(look, LOOK_INTERVAL_MS));
    },
    makeRoom(bytes) {
      const heldBytes = anonymousBytes();
      if (heldBytes + bytes <= ceilingBytes) return true;
      if (heldBytes - liveBytes > MIN_GROWTH_BYTES) shed();
      return anonymousBytes() + bytes <= ceilingBytes;
    },
  };
}

const status = { file: undefined as Deno.FsFile | undefined, buffer: new Uint8Array(4096) };

/** What the kernel cannot take back. The file stays open, since descriptors may run out. */
function anonymousBytes(): number {
  const file = status.file ??= Deno.openSync("/proc/self/status");
  file.seekSync(0, Deno.SeekMode.Start);
  const text = new TextDecoder().decode(status.buffer.subarray(0, file.readSync(status.buffer) ?? 0));
  return 1024 * Number(/^RssAnon:\s+(\d+)/m.exec(text)![1]);
}
