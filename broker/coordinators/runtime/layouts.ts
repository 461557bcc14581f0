/** Kafka's framing of a coordinator's records: a key starts with its type and a value with its version, each an int16. */
import { MalformedError, Reader } from "../../../protocol/reader.ts";
import type { Infer, Type } from "../../../protocol/schema.ts";
import { Writer } from "../../../protocol/writer.ts";

/** Enough for a committed offset, unless its names are long. */
const USUAL_RECORD_BYTES = 100;

/** One kind of record. Rivulet has only ever written one version of each, and reads no other. */
interface Layout {
  readonly keyType: number;
  readonly key: Type;
  readonly version: number;
  /** Whether the value has compact lengths and tagged fields. */
  readonly isFlexible: boolean;
  readonly value: Type;
}

/** The records that a table of layouts describes. A null value is a tombstone, which deletes what its key names. */
export type RecordOf<Layouts> = Layouts extends Record<string, Layout> ? {
    [Kind in keyof Layouts]: {
      readonly kind: Kind;
      readonly key: Infer<Layouts[Kind]["key"]>;
      readonly value: Infer<Layouts[Kind]["value"]> | null;
    };
  }[keyof Layouts]
  : never;

export interface Codec<Record> {
  /** The keys and values are views of one array. */
  encodeRecords(records: readonly Record[]): { key: Uint8Array; value: Uint8Array | null }[];
  /** Returns undefined for a type of key that only a later release knows. Throws `MalformedError`. */
  decodeRecord(key: Uint8Array | null, value: Uint8Array | null): Record | undefined;
}

export function codecOf<Stored extends { kind: string; key: unknown; value: unknown }>(
  layouts: Readonly<Record<string, Layout>>,
): Codec<Stored> {
  const kindsByKeyType = new Map(Object.entries(layouts).map(([kind, { keyType }]) => [keyType, kind]));
  return {
    encodeRecords(records) {
      const writer = new Writer();
      writer.makeRoom(records.length * USUAL_RECORD_BYTES);
      const extents = records.map(({ kind, key, value }) => ({
        start: writer.totalLength,
        keyEnd: writeKey(writer, layouts[kind], key),
        end: writeValue(writer, layouts[kind], value),
      }));
      const bytes = writer.toBytes();
      return extents.map(({ start, keyEnd, end }) => ({
        key: bytes.subarray(start, keyEnd),
        value: end > keyEnd ? bytes.subarray(keyEnd, end) : null,
      }));
    },
    decodeRecord(key, value) {
      if (key === null) throw new MalformedError("the record has no key");
      const reader = new Reader(key);
      const kind = kindsByKeyType.get(reader.int16());
      if (kind === undefined) return undefined;
      return { kind, key: layouts[kind].key.read(reader), value: value && readValue(layouts[kind], value) } as Stored;
    },
  };
}

/** Returns where the key ends. */
function writeKey(writer: Writer, layout: Layout, key: unknown): number {
  writer.version = 0;
  writer.flexible = false;
  writer.int16(layout.keyType);
  layout.key.write(writer, key);
  return writer.totalLength;
}

/** Returns where the value ends. */
function writeValue(writer: Writer, layout: Layout, value: unknown): number {
  if (value === null) return writer.totalLength;
  writer.version = layout.version;
  writer.flexible = layout.isFlexible;
  writer.int16(layout.version);
  layout.value.write(writer, value);
  return writer.totalLength;
}

function readValue(layout: Layout, value: Uint8Array): unknown {
  const reader = new Reader(value);
  const version = reader.int16();
  if (version !== layout.version) throw new MalformedError(`value version ${version} is unknown`);
  reader.version = version;
  reader.flexible = layout.isFlexible;
  return layout.value.read(reader);
}
