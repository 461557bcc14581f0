const SLAB_BYTES = 64 * 1024;

let slab = new ArrayBuffer(SLAB_BYTES);
let used = 0;

/** Zeroed bytes. Small ones share a buffer, since making one for each packet and file would take much of a seed's time. */
export function allocate(length) {
  if (length > SLAB_BYTES / 8) return new Uint8Array(length);
  if (used + length > SLAB_BYTES) [slab, used] = [new ArrayBuffer(SLAB_BYTES), 0];
  used += length;
  return new Uint8Array(slab, used - length, length);
}
