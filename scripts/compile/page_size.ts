/** A Raspberry Pi 5 has 16 KB pages, and cannot run a program whose segments were laid out for 4 KB. */
const PAGE_BYTES = 16 * 1024;
/** The magic number, 64 bits and little-endian. */
const ELF_START = "7f454c460201";
const PT_LOAD = 1;

interface Segment {
  readonly position: number;
  readonly address: number;
  readonly memoryBytes: number;
  readonly alignment: number;
}

/** Throws if it is no whole 64-bit ELF program. */
export function faultsWith16KbPages(program: Uint8Array): string[] {
  const segments = loadedSegmentsOf(program).sort((a, b) => a.address - b.address);
  return segments.flatMap(({ position, address, alignment }, index) => {
    const previous = segments[index - 1];
    const pageStart = address - address % PAGE_BYTES;
    const fault = alignment < PAGE_BYTES
      ? `is aligned to ${alignment} bytes`
      : (address - position) % PAGE_BYTES !== 0
      ? "starts at another place within a page in the file than in memory"
      : previous && previous.address + previous.memoryBytes > pageStart && "shares a page with the one before";
    return fault ? [`the segment at 0x${address.toString(16)} ${fault}`] : [];
  });
}

function loadedSegmentsOf(program: Uint8Array): Segment[] {
  if (!program.subarray(0, 16).toHex().startsWith(ELF_START)) throw new Error("it is no 64-bit ELF program");
  const view = new DataView(program.buffer, program.byteOffset, program.length);
  const uint64 = (at: number) => Number(view.getBigUint64(at, true));
  const [tablePosition, entryBytes, count] = [uint64(32), view.getUint16(54, true), view.getUint16(56, true)];
  const segments = Array.from({ length: count }, (_, index) => tablePosition + index * entryBytes)
    .filter((at) => view.getUint32(at, true) === PT_LOAD)
    .map((at) => ({
      position: uint64(at + 8),
      address: uint64(at + 16),
      memoryBytes: uint64(at + 40),
      alignment: uint64(at + 48),
    }));
  if (segments.length === 0) throw new Error("it has no segment to load");
  return segments;
}
