/**
 * Compiles a struct's fields into straight-line code. One loop for all structs would look up every field by name, at
 * several times the cost. The code holds nothing but the names in our own declarations.
 */
import type { Reader } from "./reader.ts";
import type { Writer } from "./writer.ts";

export type Fields = Record<string, unknown>;

interface CompiledField {
  readonly name: string;
  readonly fallback: unknown;
  readonly type: { read(reader: Reader): unknown; write(writer: Writer, value: never): void };
}

/** Reads those of `all` that are `present`, in order, and gives the others their defaults. */
export function compileReader(
  all: readonly CompiledField[],
  present: readonly CompiledField[],
): (reader: Reader) => Fields {
  const entries = all.map((field, i) =>
    `${field.name}: ${present.includes(field) ? `type${i}.read(reader)` : `fallback${i}`}`
  );
  return compile(all, `(reader) => ({ ${entries.join(", ")} })`);
}

/** Writes the fields in order, each with its default if it is left out. */
export function compileWriter(fields: readonly CompiledField[]): (writer: Writer, value: Fields) => void {
  const statements = fields.map(({ name }, i) =>
    `const { ${name}: given${i} = fallback${i} } = value; type${i}.write(writer, given${i});`
  );
  return compile(fields, `(writer, value) => { ${statements.join(" ")} }`);
}

function compile<Compiled>(fields: readonly CompiledField[], source: string): Compiled {
  const bindings = fields.map((_, i) => `{ type: type${i}, fallback: fallback${i} }`);
  return new Function("fields", `const [${bindings.join(", ")}] = fields; return ${source};`)(fields);
}
