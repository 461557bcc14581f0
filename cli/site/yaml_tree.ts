/**
 * Turns YAML into a tree in which every value is text and knows its line. YAML's own types would make `no` false, `010` eight
 * and a 64-bit number inexact. No message repeats the source, which may hold a password that was put there by mistake.
 */
import { type ErrorCode, isAlias, isMap, isSeq, LineCounter, parseAllDocuments, type ParsedNode } from "yaml";
import { quote } from "../../protocol/errors.ts";
import { type Located, type Mistakes, WHOLE_FILE } from "./mistakes.ts";

export type Text = Located & { readonly kind: "text"; readonly text: string; readonly isQuoted: boolean };
export type Entry = { readonly key: Text; readonly value: Tree };
export type Tree =
  | Text
  | Located & { readonly kind: "nothing" }
  | Located & { readonly kind: "list"; readonly items: readonly Tree[] }
  | Located & { readonly kind: "map"; readonly entries: readonly Entry[] };

const QUOTE_IT = "put the value in quotes";
const BAD_INDENT = "Check the indentation and the colons here and on the line before; a colon needs a space after it";
const SYNTAX: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: "YAML takes no tabs for indentation; use spaces",
  BAD_ALIAS: `A * or & starts an alias or an anchor; ${QUOTE_IT}`,
  BAD_SCALAR_START: `A value cannot start with that character; ${QUOTE_IT}`,
  BAD_DQ_ESCAPE: "A backslash in double quotes starts an escape; use single quotes",
  BAD_INDENT,
  BLOCK_AS_IMPLICIT_KEY: BAD_INDENT,
  MULTILINE_IMPLICIT_KEY: BAD_INDENT,
  MISSING_CHAR: "A quote, bracket, comma, colon or dash is missing here or before, or the line is wrongly indented",
};

/** Windows PowerShell saves `rivulet export > site.yaml` as UTF-16, which YAML allows. */
const ENCODINGS_BY_MARK: Record<string, string> = { fffe: "utf-16le", feff: "utf-16be" };

export function decodeYaml(bytes: Uint8Array): string {
  return new TextDecoder(ENCODINGS_BY_MARK[bytes.subarray(0, 2).toHex()]).decode(bytes).replace(/\r\n?/g, "\n");
}

/** `hasEnd` is whether the line `...` closes the document, which shows that none of it was cut off. */
export function parseYaml(text: string, mistakes: Mistakes): { root: Tree; hasEnd: boolean } {
  const lineCounter = new LineCounter();
  const at = (position: number): Located => ({ line: lineCounter.linePos(position).line });
  // The library's check for equal keys takes quadratic time, and so does its search for anchors.
  const documents = parseAllDocuments(text, {
    schema: "failsafe",
    uniqueKeys: false,
    prettyErrors: false,
    lineCounter,
  });
  // One slip sets off many errors, of which only the first says where it is.
  const [error] = documents.flatMap(({ errors }) => errors).sort((a, b) => a.pos[0] - b.pos[0]);
  if (error) {
    const where = at(error.pos[0]);
    const hasVariableInBrackets = /(?<!\$)[[{][^"']*\$\{/.test(text.split("\n")[where.line - 1]);
    const problem = hasVariableInBrackets ? `A variable within brackets needs quotes` : SYNTAX[error.code];
    mistakes.add(where, problem ?? "This is not valid YAML; check its indentation, and quote any special characters");
    mistakes.throwIfAny();
  }

  const anchors = new Map<string, Tree>();
  /** What the alias stood for is unknown, so no more can be said about the file. */
  let lacksAnchor = false;
  const convert = (node: ParsedNode | null, parent: Located): Tree => {
    if (!node) return { line: parent.line, kind: "nothing" };
    const where = at(node.range[0]);
    if (isAlias(node)) {
      const anchored = anchors.get(node.source);
      if (!anchored) mistakes.add(where, `No anchor above has this name; if the * is meant as text, ${QUOTE_IT}`);
      lacksAnchor ||= !anchored;
      return anchored ?? { ...where, kind: "nothing" };
    }
    if (node.tag && node.tag !== "tag:yaml.org,2002:str") mistakes.add(where, `A ! starts a YAML tag; ${QUOTE_IT}`);
    const tree: Tree = isMap(node)
      ? { ...where, kind: "map", entries: entriesOf(node.items, where) }
      : isSeq(node)
      ? { ...where, kind: "list", items: node.items.map((item) => convert(item, where)) }
      : node.type === "PLAIN" && /^(~|null|Null|NULL|)$/.test(node.source)
      ? { ...where, kind: "nothing" }
      : { ...where, kind: "text", text: node.source, isQuoted: node.type!.startsWith("QUOTE") };
    if (node.anchor) anchors.set(node.anchor, tree);
    return tree;
  };
  const entriesOf = (pairs: readonly { key: ParsedNode; value: ParsedNode | null }[], where: Located): Entry[] => {
    const own = new Map<string, Entry>();
    for (const pair of pairs) {
      const key = convert(pair.key, where);
      const value = convert(pair.value, key);
      if (key.kind !== "text") mistakes.add(key, "A name is missing here, or needs quotes");
      else if (own.has(key.text)) mistakes.add(key, givenTwice(key.text, own.get(key.text)!.key));
      else own.set(key.text, { key, value });
    }
    const base = own.get("<<")?.value;
    own.delete("<<");
    for (const merged of base?.kind === "list" ? base.items : base ? [base] : []) {
      if (merged.kind !== "map") mistakes.add(merged, "<< takes the alias of a mapping, as in <<: *defaults");
      else for (const entry of merged.entries) own.getOrInsert(entry.key.text, entry);
    }
    return [...own.values()];
  };

  const [first, second] = documents.map((document) => ({
    root: convert(document.contents, at(document.range[0])),
    hasEnd: document.directives.docEnd,
  })).filter(({ root }) => root.kind !== "nothing");
  if (!first) mistakes.add(WHOLE_FILE, "The file is empty; rivulet export prints one to start from");
  if (second) mistakes.add(second.root, "A second document starts here; remove the --- or ... above it");
  if (!first || second || lacksAnchor) mistakes.throwIfAny();
  return first;
}

export function givenTwice(name: string, first: Located): string {
  return `${showKey(name)} is on line ${first.line} already; keep one of them`;
}

/** Without a value that has stuck to it for want of a space. */
export function showKey(key: string): string {
  return quote(key.replace(/([:=\s]).+/s, "$1…"));
}
