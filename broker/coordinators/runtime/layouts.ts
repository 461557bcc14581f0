/** Kafka's framing of a coordinator's records: a key starts with its type and a value with its version, each an int16. */
import { MalformedError, Reader } from "../../../protocol/reader.ts";
import type { Type } from "../../../protocol/schema.ts";
import { Writer } from "../../../protocol/writer.ts";

interface Versions {
  readonly newest: number;
  readonly flexibleSince: number;
}

export function writeKey<Given>(keyType: number, layout: Type<unknown, Given>, key: NoInfer<Given>): Uint8Array {
  const writer = new Writer();
  writer.int16(keyType);
  layout.write(writer, key);
  return writer.toBytes();
}

/** A null value deletes what its key names. */
export function writeValue<Given>(
  layout: Type<unknown, Given>,
  { newest, flexibleSince }: Versions,
  value: NoInfer<Given> | null,
  version = newest,
): Uint8Array | null {
  if (value === null) return null;
  const writer = new Writer(version, version >= flexibleSince);
  writer.int16(version);
  layout.write(writer, value);
  return writer.toBytes();
}

export function readValue<Value>(
  layout: Type<Value, never>,
  versions: Versions,
  value: Uint8Array | null,
): Value | null {
  if (value === null) return null;
  const reader = new Reader(value);
  const version = reader.int16();
  if (version < 0 || version > versions.newest) throw new MalformedError(`value version ${version} is unknown`);
  reader.version = version;
  reader.flexible = version >= versions.flexibleSince;
  return layout.read(reader);
}
