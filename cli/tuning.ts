import { propertiesOf } from "./connect.ts";
import type { ConnectionOptions } from "./options.ts";
import { note } from "./print.ts";
import { keyAndValue, type Parser } from "./values.ts";

const CONNECTION_KEY = /^(bootstrap\.servers|client\.id|security\.protocol|ssl\..*|sasl\..*)$/;

type Parsers = Record<string, (name: string) => Parser<unknown>>;
type Parsed<Known extends Parsers> = { [Key in keyof Known]?: ReturnType<ReturnType<Known[Key]>> };

/** The `known` ones among a client's properties. A file may serve other clients too, so only a flag earns a note. */
export async function tuningOf<Known extends Parsers>(
  options: ConnectionOptions,
  known: Known,
): Promise<Parsed<Known>> {
  noteUnknown(options.commandProperty?.map(keyAndValue).filter(([key]) => !CONNECTION_KEY.test(key)) ?? [], known);
  return parsed(await propertiesOf(options), known);
}

/** As `tuningOf`, for the properties by which Kafka's scripts are told the format of a line. */
export function formatOf<Known extends Parsers>(pairs: readonly string[] = [], known: Known): Parsed<Known> {
  noteUnknown(pairs.map(keyAndValue), known);
  return parsed(pairs.map(keyAndValue), known);
}

function parsed<Known extends Parsers>(properties: Iterable<[string, string]>, known: Known): Parsed<Known> {
  const entries = [...properties].filter(([key]) => Object.hasOwn(known, key));
  return Object.fromEntries(entries.map(([key, text]) => [key, known[key](key)(text)])) as Parsed<Known>;
}

function noteUnknown(properties: readonly [string, string][], known: Parsers): void {
  const unknown = properties.map(([key]) => key).filter((key) => !Object.hasOwn(known, key));
  if (unknown.length > 0) note(`Ignoring ${unknown.join(", ")}: this command knows ${Object.keys(known).join(", ")}`);
}
