/**
 * A backup is a tar whose entries each have a checksum in their name, as in `manifest.1c291ca3.json`. It covers the name,
 * the content and the checksum before it, so an entry is known to be good and in its place before anything acts on it.
 */
import { Header, Pax } from "tar/core/raw";
import { crc32c } from "../../protocol/crc32c.ts";
import { NO_BYTES } from "../../protocol/schema.ts";
import { concat } from "../../protocol/writer.ts";

const ROOT = "rivulet-backup";
const BLOCK_BYTES = 512;
const END_BYTES = 2 * BLOCK_BYTES;
/** No batch is larger, since its length is an int32. */
const MAX_ENTRY_BYTES = 2 ** 31 + BLOCK_BYTES;
const PATH = new RegExp(`^${ROOT}/(?<stem>.+)\\.(?<checksum>[\\da-f]{8})(?<extension>\\.[a-z]+)$`);
const END = "end.txt";
const FAILURE = "failure.txt";

const encoder = new TextEncoder();

/** Its message is a clause about the archive, such as "it is cut off". */
export class BadArchive extends Error {}

/** The node that wrote the archive gave up, for the reason in the message. */
export class AbandonedArchive extends Error {}

export interface Entry {
  /** Without the root and the checksum. */
  readonly name: string;
  readonly bytes: Uint8Array;
}

/** Fills `into`, short only at the end of the input, and returns the count. */
export type ByteSource = (into: Uint8Array) => Promise<number>;

/** Each method returns the next parts of the archive. */
export class ArchiveWriter {
  #checksum = "";
  #paddingBytes = 0;

  constructor(private readonly timeMs: number) {}

  add(entry: Entry): Uint8Array[] {
    this.#checksum = checksumOf(entry, this.#checksum);
    const path = `${ROOT}/${entry.name.replace(/\.[a-z]+$/, `.${this.#checksum}$&`)}`;
    const mtime = new Date(Math.max(0, this.timeMs));
    const header = new Header({ path, size: entry.bytes.length, mtime, mode: 0o600, uid: 0, gid: 0, type: "File" });
    const longPath = header.encode() ? new Pax({ path }).encode() : NO_BYTES;
    const before = concat([new Uint8Array(this.#paddingBytes), longPath, header.block!]);
    this.#paddingBytes = paddingAfter(entry.bytes.length);
    return [before, entry.bytes];
  }

  end(): Uint8Array[] {
    const last = this.add({ name: END, bytes: encoder.encode("This backup is complete.\n") });
    return [...last, new Uint8Array(this.#paddingBytes + END_BYTES)];
  }

  /** Ends with a header whose content never comes, so that `tar` fails too. */
  abandon(reason: string): Uint8Array[] {
    const failure = this.add({ name: FAILURE, bytes: encoder.encode(reason) });
    return [...failure, this.add({ name: END, bytes: new Uint8Array(1) })[0]];
  }
}

export class ArchiveReader {
  #position = 0;
  #checksum = "";
  #buffer = NO_BYTES;

  constructor(private readonly source: ByteSource) {}

  /** How much has been read. */
  get position(): number {
    return this.#position;
  }

  /** The next entry, whose bytes last until the next call. Undefined once the whole archive has proved good. */
  async next(): Promise<Entry | undefined> {
    const start = this.#position;
    const damaged = () =>
      new BadArchive(
        start === 0 ? "it is no Rivulet backup, or is compressed or damaged" : `it is damaged after byte ${start}`,
      );
    const readMember = async (longPath?: Pax) => {
      const header = new Header(await this.#read(BLOCK_BYTES));
      const { cksumValid, size = Infinity, type } = header;
      const path = longPath?.path ?? header.path ?? "";
      const isOurs = type === "File" ? PATH.test(path) : type === "ExtendedHeader" && size < END_BYTES && !longPath;
      if (!cksumValid || !isOurs || size > MAX_ENTRY_BYTES) throw damaged();
      const padded = await this.#read(size + paddingAfter(size));
      if (padded.subarray(size).some(Boolean)) throw damaged();
      return { type, path, bytes: padded.subarray(0, size) };
    };
    let member = await readMember();
    if (member.type !== "File") member = await readMember(Pax.parseBytes(member.bytes));
    const { stem, checksum, extension } = PATH.exec(member.path)!.groups!;
    const entry = { name: stem + extension, bytes: member.bytes };
    this.#checksum = checksumOf(entry, this.#checksum);
    if (checksum !== this.#checksum) throw damaged();
    if (entry.name === FAILURE) throw new AbandonedArchive(new TextDecoder().decode(entry.bytes));
    if (entry.name !== END) return entry;
    if ((await this.#read(END_BYTES)).some(Boolean)) throw damaged();
    return undefined;
  }

  async #read(length: number): Promise<Uint8Array> {
    if (this.#buffer.length < length) this.#buffer = new Uint8Array(length);
    const into = this.#buffer.subarray(0, length);
    const count = await this.source(into);
    this.#position += count;
    if (count < length) throw new BadArchive(`it is cut off after ${this.#position} bytes`);
    return into;
  }
}

function checksumOf({ name, bytes }: Entry, before: string): string {
  const hex = (covered: Uint8Array) => crc32c(covered).toString(16).padStart(8, "0");
  return hex(encoder.encode(`${before} ${name} ${hex(bytes)}`));
}

function paddingAfter(length: number): number {
  return (BLOCK_BYTES - length % BLOCK_BYTES) % BLOCK_BYTES;
}
