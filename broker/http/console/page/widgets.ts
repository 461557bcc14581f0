/** The small pieces that every page is made of. */
import type { ApiError } from "./api.ts";
import { linkTo } from "./navigation.ts";
import { a, type Child, dd, div, dl, dt, h1, h2, header, label, nav, p, section, span, strong } from "./tags.ts";
import type { Polled } from "./use_poll.ts";

export type Tone = "good" | "warning" | "bad" | "quiet";

export function badge(tone: Tone, text: string): Child {
  return span({ class: `badge ${tone}` }, text);
}

export function pageHeading(title: string, { parent, action }: { parent?: string; action?: Child } = {}): Child {
  return header(
    { class: "page-heading" },
    div(parent && a({ class: "parent", href: linkTo(parent.toLowerCase()) }, parent), h1(title)),
    action,
  );
}

export function titled(title: string, ...children: Child[]): Child {
  return section(h2(title), ...children);
}

export function tabs(name: string, links: Record<string, string>, current: string): Child {
  return nav(
    { class: "tabs", "aria-label": name },
    Object.entries(links).map(([text, href]) => a({ href, "aria-current": href === current && "page" }, text)),
  );
}

export function facts(values: Record<string, Child>): Child {
  return dl({ class: "facts" }, Object.entries(values).map(([name, value]) => div(dt(name), dd(value))));
}

export function field(name: string, control: Child): Child {
  return label({ class: "field" }, span(name), control);
}

export function note(text: Child): Child {
  return p({ class: "note", role: "status" }, text);
}

export function blank(title: string, detail?: Child): Child {
  return div({ class: "card blank" }, strong(title), detail && p(detail));
}

export function loading(): Child {
  return div({ class: "card blank loading", role: "status" }, "Loading…");
}

export function failure({ status, message }: ApiError): Child {
  if (status === 401) return blank("Your login is no longer accepted", "Reload the page to log in again.");
  const titles = { 400: "Something in this address is wrong", 403: "You do not have access to this", 404: "Not found" };
  return blank(titles[status as keyof typeof titles] ?? "Not available right now", `${message}.`);
}

export function whenLoaded<Data>({ data, error }: Polled<Data>, show: (data: Data) => Child): Child {
  if (data === undefined) return error ? failure(error) : loading();
  return [
    error && p({ class: "note out-of-date", role: "status" }, `This may be out of date. ${error.message}.`),
    show(data),
  ];
}
