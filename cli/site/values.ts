/** Takes values of the expected shape out of the tree, and fills in variables. What is amiss is noted and left out. */
import { didYouMean } from "../../broker/config/suggest.ts";
import { amountFor } from "../../broker/config/units.ts";
import { quote } from "../../protocol/errors.ts";
import type { Located, Mistakes } from "./mistakes.ts";
import { givenTwice, showKey, type Tree } from "./yaml_tree.ts";

export type Value = Located & { readonly text: string };
export type Field = Located & { readonly name: string; readonly value: Tree };

export const SITE_NAME = "site.name";
const VARIABLE = /\$\$\{|\$\{([A-Za-z_][\w.]*)(?::-([^{}]*))?\}|\$\{|\$(?=[A-Za-z_])/g;
/** How the broker's settings spell the site's name. Here it would be taken as it stands, in a user's name for one. */
const SETTINGS_PLACEHOLDER = /(?<!\$)\{site(\.name)?\}/;
/** What word processors and wrong encodings leave in a name, where it cannot be seen or looks like YAML's quotes. */
const STRAY = /[\p{Cc}\p{Cf}\u00a0\u2018-\u201f]/u;
/** Only units that have one meaning: `1M` may be a month, and `1GB` is decimal for some. */
const WITH_UNIT = /^\d+ ?(ms|s|m|h|d|w|KiB|MiB|GiB|TiB)$/;

export function escapeVariables(text: string): string {
  return text.replace(/\$(?=\{)/g, "$$$$");
}

export class Values {
  constructor(
    private readonly mistakes: Mistakes,
    private readonly variable: (name: string) => string | undefined,
  ) {}

  text(tree: Tree, what: string): Value | undefined {
    const { mistakes } = this;
    if (tree.kind === "nothing") return mistakes.add(tree, `${what} has no value; give one, or remove the line`);
    if (tree.kind !== "text") return mistakes.add(tree, `${what} takes one value, not a ${nounFor(tree)}`);
    if (tree.text.includes("\uFFFD")) return mistakes.add(tree, "This is not UTF-8; save the file as UTF-8");
    if (!tree.isQuoted && STRAY.test(tree.text.trimEnd().replaceAll("\n", " "))) {
      return mistakes.add(tree, "This has a curly quote or an invisible character; type it again");
    }
    if (!tree.isQuoted && SETTINGS_PLACEHOLDER.test(tree.text)) {
      return mistakes.add(tree, "Write the site's name as ${site.name}");
    }
    let problem: string | undefined;
    const text = tree.text.replace(VARIABLE, (written, name?: string, fallback?: string) => {
      if (written === "$${") return "${";
      if (written === "$" && tree.isQuoted) return written;
      const value = name && (this.variable(name) || fallback);
      if (value !== undefined) return value;
      problem ??= name === undefined
        ? "Write a variable as ${NAME} or ${NAME:-default}"
        : name === SITE_NAME
        ? "The broker has no site.name; start it with one, or use a variable of your own"
        : `The variable ${name} is not set, or is empty`;
      return "";
    });
    return problem ? mistakes.add(tree, problem) : { line: tree.line, text: tree.isQuoted ? text : text.trim() };
  }

  /** One value, or a list of at least one. */
  texts(tree: Tree, what: string): Value[] {
    if (tree.kind === "list" && tree.items.length === 0) this.mistakes.add(tree, `${what} is an empty list`);
    return (tree.kind === "list" ? tree.items : [tree]).flatMap((item) => this.text(item, what) ?? []);
  }

  /** As the broker takes it: a list has commas, and a time or a size is in the unit that `name` has in it. */
  setting(tree: Tree, name: string): Value | undefined {
    if (tree.kind === "list") {
      const texts = tree.items.map((item) => this.text(item, name)?.text);
      return texts.includes(undefined) ? undefined : { line: tree.line, text: texts.join() };
    }
    const value = this.text(tree, name);
    if (value && /^[+-]?0\d+$/.test(value.text)) {
      return this.mistakes.add(value, `${name} starts with a 0, which some read as octal; leave the 0 out`);
    }
    const amount = value && WITH_UNIT.test(value.text) ? amountFor(name, value.text) : undefined;
    return amount === undefined ? value : { line: tree.line, text: `${amount}` };
  }

  whole(tree: Tree, name: string, max: number): (Located & { readonly amount: number }) | undefined {
    const value = this.setting(tree, name);
    if (!value) return undefined;
    const amount = Number(value.text);
    if (/^\+?\d+$/.test(value.text) && amount >= 1 && amount <= max) return { line: value.line, amount };
    return this.mistakes.add(
      value,
      `Cannot use ${quote(value.text)} for ${name}; give a whole number from 1 to ${max}`,
    );
  }

  /** A mapping whose keys are the user's own. With nothing in it, it is empty. */
  named(tree: Tree, what: string): Field[] {
    if (tree.kind === "nothing") return [];
    if (tree.kind !== "map") {
      this.mistakes.add(tree, `${what} takes indented lines like "name: value", not a ${nounFor(tree)}`);
      return [];
    }
    const fields = new Map<string, Field>();
    for (const { key, value } of tree.entries) {
      const name = this.text(key, "A name")?.text;
      if (name === undefined) continue;
      if (fields.has(name)) this.mistakes.add(key, givenTwice(name, fields.get(name)!));
      else fields.set(name, { line: key.line, name, value });
    }
    return [...fields.values()];
  }

  fields<Key extends string>(tree: Tree, what: string, keys: readonly Key[]): Partial<Record<Key, Tree>> {
    const known = this.named(tree, what).filter((field) =>
      keys.includes(field.name as Key) ||
      this.mistakes.add(field, `${what} has no key ${showKey(field.name)}${hintFor(field.name, keys)}`)
    );
    return Object.fromEntries(known.map(({ name, value }) => [name, value])) as Partial<Record<Key, Tree>>;
  }

  items(tree: Tree, what: string): readonly Tree[] {
    if (tree.kind === "list") return tree.items;
    this.mistakes.add(tree, `${what} takes a list, each of whose items starts with "- "`);
    return [];
  }
}

export function hintFor(name: string, known: readonly string[]): string {
  const byDotted = new Map(known.map((key) => [key.toLowerCase().replace(/[_-]/g, "."), key]));
  return didYouMean({ name, text: "" }, byDotted.keys(), (dotted) => byDotted.get(dotted)!) ||
    `; give one of ${known.join(", ")}`;
}

function nounFor({ kind }: Tree): string {
  return kind === "map" ? "mapping" : kind === "list" ? "list" : "single value";
}
