/** Parsing JSON and writing it out again would round numbers and reorder keys, so keys and values are cut from the source. */

const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|[^\s",:[\]{}]+|\S/g;
/** The depth of a record's fields in `{"records":[{…}]}`. */
const FIELD_DEPTH = 3;

/** For each record of a valid body of that shape, the JSON of each field as it was written, less the white space. */
export function fieldSources(body: string): Map<string, string>[] {
  let records: Map<string, string>[] = [];
  let depth = 0;
  let member = "";
  let field: string[] = [];
  for (const [token] of body.matchAll(TOKENS)) {
    if (depth === 1 && token.startsWith('"')) member = JSON.parse(token);
    if (depth === 1 || member !== "records") {
      if (member === "records" && token === "[") records = []; // Of two members with one name, the last counts.
    } else if (depth === FIELD_DEPTH && (token === "," || token === "}" || token === "]")) {
      if (field[1] === ":") records.at(-1)?.set(JSON.parse(field[0]), field.slice(2).join(""));
      field = [];
    } else if (depth >= FIELD_DEPTH) field.push(token);
    else if (depth === FIELD_DEPTH - 1 && token === "{") records.push(new Map());
    if (token === "{" || token === "[") depth++;
    else if (token === "}" || token === "]") depth--;
  }
  return records;
}
