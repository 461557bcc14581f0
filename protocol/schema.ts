/** The primitives from which messages are declared once, for every version, with their TypeScript types inferred. */
import { MalformedError, Reader } from "./reader.ts";
import { compileReader, compileWriter, type Fields } from "./struct_codec.ts";
import { type Part, Writer } from "./writer.ts";

/** Decodes to `Value` and encodes from `Given`, in which fields that have a default may be left out. */
export interface Type<Value = unknown, Given = Value> {
  /** Kafka's name for the type, or "array" or "struct". */
  readonly kind: string;
  readonly zero: Value;
  readonly element?: Type<unknown, never>;
  readonly fields?: readonly NamedField[];
  readonly nullableSince?: number;
  read(reader: Reader): Value;
  write(writer: Writer, value: Given): void;
}

export type Infer<T> = T extends { readonly zero: infer Value } ? Value : never;
export type Input<T> = T extends { write(writer: Writer, value: infer Given): void } ? Given : never;

export const LONG_MAX = 2 ** 63;
export const ZERO_UUID = "AAAAAAAAAAAAAAAAAAAAAA";
export const NO_BYTES: Uint8Array = new Uint8Array(0);
export const MAX_STRING_BYTES = 0x7fff;

/** A string that is over `MAX_STRING_BYTES` was given to be encoded. */
export class StringTooLongError extends RangeError {}

function primitive<Value>(
  kind: string,
  zero: Value,
  read: (reader: Reader) => Value,
  write: (writer: Writer, value: Value) => void,
): Type<Value> {
  return { kind, zero, read, write };
}

export const bool = primitive<boolean>("bool", false, (r) => r.int8() !== 0, (w, value) => w.int8(value ? 1 : 0));
export const int8 = primitive<number>("int8", 0, (r) => r.int8(), (w, value) => w.int8(value));
export const int16 = primitive<number>("int16", 0, (r) => r.int16(), (w, value) => w.int16(value));
export const uint16 = primitive<number>("uint16", 0, (r) => r.int16() & 0xffff, (w, value) => w.int16(value));
export const int32 = primitive<number>("int32", 0, (r) => r.int32(), (w, value) => w.int32(value));
export const int64 = primitive<number>("int64", 0, (r) => r.int64(), (w, value) => w.int64(value));
export const float64 = primitive<number>(
  "float64",
  0,
  (reader) => new DataView(new Uint8Array(reader.view(8)).buffer).getFloat64(0),
  (writer, value) => {
    const view = new DataView(new ArrayBuffer(8));
    view.setFloat64(0, value);
    writer.bytes(new Uint8Array(view.buffer));
  },
);

const uuidBytes = new Uint8Array(16);

/** Held in Kafka's text form, 22 characters of URL-safe base64, so that ids compare and serve as map keys. */
export const uuid = primitive<string>(
  "uuid",
  ZERO_UUID,
  (reader) => formatUuid(reader.view(16)),
  (writer, value) => {
    const { written } = uuidBytes.setFromBase64(value, { alphabet: "base64url" });
    writer.bytes(written === uuidBytes.length ? uuidBytes : uuidBytes.subarray(0, written));
  },
);

export function formatUuid(bytes: Uint8Array): string {
  return bytes.toBase64({ alphabet: "base64url", omitPadding: true });
}

/** A type that has an encoding for null: a length or marker of -1. */
interface NullCapable<Value, Given = Value> extends Type<Value, Given> {
  readOrNull(reader: Reader): Value | null;
  writeNull(writer: Writer): void;
}

function sized<Value, Given>(
  kind: string,
  zero: Value,
  classicLength: Type<number>,
  readBody: (reader: Reader, length: number) => Value,
  write: (writer: Writer, value: Given) => void,
): NullCapable<Value, Given> {
  const readLength = (reader: Reader) => reader.flexible ? reader.unsignedVarint() - 1 : classicLength.read(reader);
  return {
    kind,
    zero,
    write,
    read: (reader) => readBody(reader, readLength(reader)),
    readOrNull(reader) {
      const length = readLength(reader);
      return length === -1 ? null : readBody(reader, length);
    },
    writeNull: (writer) => writeLength(writer, classicLength, -1),
  };
}

function writeLength(writer: Writer, classicLength: Type<number>, length: number): void {
  if (writer.flexible) writer.unsignedVarint(length + 1);
  else classicLength.write(writer, length);
}

const utf8 = new TextEncoder();
/** Encoding into a new array costs more than all else about a short string. */
const stringBytes = new Uint8Array(MAX_STRING_BYTES);

export const string: NullCapable<string> = sized("string", "", int16, (reader, length) => {
  const text = reader.text(length);
  // Invalid UTF-8 decodes to three-byte replacement characters, and what was read must be fit to write back.
  if (length > MAX_STRING_BYTES / 3 && utf8.encode(text).length > MAX_STRING_BYTES) {
    throw new MalformedError(`a string is longer than ${MAX_STRING_BYTES} bytes`);
  }
  return text;
}, (writer, value: string) => {
  const { read, written } = utf8.encodeInto(value, stringBytes);
  if (read < value.length) throw new StringTooLongError(`Cannot encode a string of ${utf8.encode(value).length} bytes`);
  writeLength(writer, int16, written);
  writer.bytes(stringBytes.subarray(0, written));
});

/** Decodes to a copy, which may be kept. */
export const bytes: NullCapable<Uint8Array> = sized(
  "bytes",
  NO_BYTES,
  int32,
  (reader, length) => new Uint8Array(reader.view(length)),
  (writer, value: Uint8Array) => {
    writeLength(writer, int32, value.length);
    writer.bytes(value);
  },
);

/** Decodes to a view, which is valid only as long as the buffer that the message was read into. */
export const records: NullCapable<Uint8Array, Part> = sized(
  "records",
  NO_BYTES,
  int32,
  (reader, length) => reader.view(length),
  (writer, value: Part) => {
    writeLength(writer, int32, value.length);
    writer.attach(value);
  },
);

export function array<Value, Given>(element: Type<Value, Given>): NullCapable<readonly Value[], readonly Given[]> {
  const type = sized<readonly Value[], readonly Given[]>("array", [], int32, (reader, count) => {
    reader.expectElements(count);
    // An array that grows takes room for 17 at once, and most have one element.
    const values = new Array<Value>(count);
    for (let index = 0; index < count; index++) values[index] = element.read(reader);
    return values;
  }, (writer, values) => {
    writeLength(writer, int32, values.length);
    for (const value of values) element.write(writer, value);
  });
  return { ...type, element };
}

/** Before version `since`, null is refused when read, and written as the empty value. */
export function nullable<Value extends Given, Given>(
  type: NullCapable<Value, Given>,
  { since } = { since: 0 },
): Type<Value | null, Given | null> {
  return {
    ...type,
    nullableSince: since,
    read: (reader) => reader.version >= since ? type.readOrNull(reader) : type.read(reader),
    write(writer, value) {
      if (value === null && writer.version >= since) return type.writeNull(writer);
      if (type.kind === "struct") writer.int8(1); // A struct has no length of its own to tell it from null.
      type.write(writer, value ?? type.zero);
    },
  };
}

/** A struct's field that has a default: it takes that value wherever it is absent, and an encoder may leave it out. */
interface Field<Value = unknown, Given = Value> {
  readonly type: Type<Value, Given>;
  readonly minVersion: number;
  readonly maxVersion: number;
  readonly fallback: Value;
  readonly tag?: number;
}

type NamedField = Field & { readonly name: string };

export function between<Value, Given>(
  minVersion: number,
  maxVersion: number,
  type: Type<Value, Given>,
  fallback: NoInfer<Value> = type.zero,
): Field<Value, Given> {
  return { type, minVersion, maxVersion, fallback };
}

export function since<V, G>(version: number, type: Type<V, G>, fallback?: NoInfer<V>): Field<V, G> {
  return between(version, Infinity, type, fallback);
}

export function until<V, G>(version: number, type: Type<V, G>, fallback?: NoInfer<V>): Field<V, G> {
  return between(0, version, type, fallback);
}

export function optional<V, G>(type: Type<V, G>, fallback?: NoInfer<V>): Field<V, G> {
  return since(0, type, fallback);
}

/** A field in the tagged section of flexible versions. It is sent only when given and other than its default. */
export function tagged<V, G>(tag: number, field: Field<V, G>): Field<V, G> {
  return { ...field, tag };
}

type Shape = Record<string, Type<unknown, never> | Field<unknown, never>>;
type Flatten<T> = { [K in keyof T]: T[K] };
type Decoded<S> = { [K in keyof S]: S[K] extends { type: infer T } ? Infer<T> : Infer<S[K]> };
type Encodable<S> = Flatten<
  & { [K in keyof S as S[K] extends { type: unknown } ? never : K]: Input<S[K]> }
  & { [K in keyof S as S[K] extends { type: unknown } ? K : never]?: S[K] extends { type: infer T } ? Input<T> : never }
>;

export function struct<S extends Shape>(shape: S): NullCapable<Decoded<S>, Encodable<S>> {
  const fields = Object.entries(shape).map(([name, entry]) =>
    ({ name, ...("type" in entry ? entry : optional(entry)) }) as NamedField
  );
  const zero = Object.fromEntries(fields.map((field) => [field.name, field.fallback]));
  const layouts: Layout[] = [];
  const layoutOf = (version: number) => layouts[version] ??= new Layout(fields, version);

  function read(reader: Reader): Decoded<S> {
    return layoutOf(reader.version).read(reader) as Decoded<S>;
  }

  function write(writer: Writer, value: Encodable<S>): void {
    layoutOf(writer.version).write(writer, value);
  }

  return {
    kind: "struct",
    zero: zero as Decoded<S>,
    fields,
    read,
    write,
    readOrNull: (reader) => reader.int8() < 0 ? null : read(reader),
    writeNull: (writer) => writer.int8(-1),
  };
}

/** A struct in one version. Each direction is compiled at its first use, since few are ever needed. */
class Layout {
  readonly #plain: NamedField[];
  readonly #tagged: NamedField[];
  #read?: ReturnType<typeof compileReader>;
  #write?: ReturnType<typeof compileWriter>;

  constructor(private readonly fields: readonly NamedField[], version: number) {
    const present = fields.filter((field) => field.minVersion <= version && version <= field.maxVersion);
    this.#plain = present.filter((field) => field.tag === undefined);
    this.#tagged = present.filter((field) => field.tag !== undefined).sort((a, b) => a.tag! - b.tag!);
  }

  read(reader: Reader): Fields {
    const value = (this.#read ??= compileReader(this.fields, this.#plain))(reader);
    if (reader.flexible) readTaggedFields(reader, this.#tagged, value);
    return value;
  }

  write(writer: Writer, value: Fields): void {
    (this.#write ??= compileWriter(this.#plain.map(notingErrors)))(writer, value);
    if (writer.flexible) writeTaggedFields(writer, this.#tagged, value);
  }
}

/** Has a field that holds an error code tell the writer, which is how errors are counted for every API alike. */
function notingErrors(field: NamedField): NamedField {
  if (field.name !== "errorCode" && field.name !== "partitionErrorCode") return field;
  return { ...field, type: errorCode };
}

const errorCode = primitive<number>("int16", 0, int16.read, (writer, code) => {
  writer.errorCode ||= code;
  writer.int16(code);
});

/** Reads a tagged section, skipping the tags that are not among `fields`. */
export function readTaggedFields(reader: Reader, fields: readonly NamedField[], into: Fields): void {
  let count = reader.unsignedVarint();
  reader.expectElements(count);
  while (count-- > 0) {
    const tag = reader.unsignedVarint();
    const start = reader.skip(reader.unsignedVarint());
    const end = reader.position;
    const field = fields.find((field) => field.tag === tag);
    if (!field) continue;
    reader.position = start;
    into[field.name] = field.type.read(reader);
    if (reader.position !== end) throw new MalformedError(`tagged field ${field.name} does not match its length`);
  }
}

function writeTaggedFields(writer: Writer, fields: readonly NamedField[], value: Fields): void {
  if (!fields.some((field) => isGiven(field, value))) return writer.int8(0);
  const given = fields.filter((field) => isGiven(field, value));
  writer.unsignedVarint(given.length);
  for (const field of given) {
    const encoded = encode(field.type, value[field.name], writer.version, true);
    writer.unsignedVarint(field.tag!);
    writer.unsignedVarint(encoded.length);
    writer.bytes(encoded);
  }
}

function isGiven({ name, fallback }: NamedField, value: Fields): boolean {
  return value[name] !== undefined && value[name] !== fallback;
}

export function encode<Given>(
  type: Type<unknown, Given>,
  value: NoInfer<Given>,
  version = 0,
  flexible = false,
): Uint8Array {
  const writer = new Writer(version, flexible);
  type.write(writer, value);
  return writer.toBytes();
}

export function decode<Value>(type: Type<Value, never>, source: Uint8Array, version = 0, flexible = false): Value {
  return type.read(new Reader(source, version, flexible));
}
