/** Elements as typed functions, since the broker serves this source with only its types removed. Strings are always text. */
import { h, isValidElement, type JSX, type VNode } from "preact";

export type Child = VNode | string | number | boolean | null | undefined | readonly Child[];

type Tag<Name extends keyof JSX.IntrinsicElements> = (
  propsOrChild?: JSX.IntrinsicElements[Name] | Child,
  ...children: Child[]
) => VNode;

/** Places a component, which keeps its state for as long as its `key` stays the same. */
export function view<Props>(component: (props: Props) => Child, props: Props & { key?: string | number }): VNode {
  return h(component, props) as VNode;
}

function tag<Name extends keyof JSX.IntrinsicElements & string>(name: Name): Tag<Name> {
  return (first, ...children) => {
    const isProps = typeof first === "object" && !Array.isArray(first) && !isValidElement(first);
    return (isProps ? h(name as string, first as object, ...children) : h(name, null, first, ...children)) as VNode;
  };
}

export const a = tag("a");
export const button = tag("button");
export const code = tag("code");
export const dd = tag("dd");
export const details = tag("details");
export const dialog = tag("dialog");
export const div = tag("div");
export const dl = tag("dl");
export const dt = tag("dt");
export const form = tag("form");
export const h1 = tag("h1");
export const h2 = tag("h2");
export const header = tag("header");
export const img = tag("img");
export const input = tag("input");
export const label = tag("label");
export const li = tag("li");
export const main = tag("main");
export const nav = tag("nav");
export const option = tag("option");
export const p = tag("p");
export const pre = tag("pre");
export const progress = tag("progress");
export const section = tag("section");
export const select = tag("select");
export const span = tag("span");
export const strong = tag("strong");
export const summary = tag("summary");
export const table = tag("table");
export const tbody = tag("tbody");
export const td = tag("td");
export const textarea = tag("textarea");
export const th = tag("th");
export const thead = tag("thead");
export const tr = tag("tr");
export const ul = tag("ul");
export const wbr = tag("wbr");
