/** Kafka's framing of a coordinator's records: a key starts with its type and a value with its version, each an int16. */
import { MalformedError, Reader } from "../../../protocol/reader.ts";
import type { Infer, Type } from "../../../protocol/schema.ts";
import { Writer } from "../../../protocol/writer.ts";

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
  encodeRecord(record: Record): { key: Uint8Array; value: Uint8Array | null };
  /** Returns undefined for a type of key that only a later release knows. Throws `MalformedError`. */
  decodeRecord(key: Uint8Array | null, value: Uint8Array | null): Record | undefined;
}

export function codecOf<Stored extends { kind: string; key: unknown; value: unknown }>(
  layouts: Readonly<Record<string, Layout>>,
): Codec<Stored> {
  const kindsByKeyType = new Map(Object.entries(layouts).map(([kind, { keyType }]) => [keyType, kind]));
  return {
    encodeRecord({ kind, key, value }) {
      return { key: writeKey(layouts[kind], key), value: value === null ? null : writeValue(layouts[kind], value) };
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

function writeKey(layout: Layout, key: unknown): Uint8Array {
  const writer = new Writer();
  writer.int16(layout.keyType);
  layout.key.write(writer, key);
  return writer.toBytes();
}

function writeValue(layout: Layout, value: unknown): Uint8Array {
  const writer = new Writer(layout.version, layout.isFlexible);
  writer.int16(layout.version);
  layout.value.write(writer, value);
  return writer.toBytes();
}

function readValue(layout: Layout, value: Uint8Array): unknown {
  const reader = new Reader(value);
  const version = reader.int16();
  if (version !== layout.version) throw new MalformedError(`value version ${version} is unknown`);
  reader.version = version;
  reader.flexible = layout.isFlexible;
  return layout.value.read(reader);
}
