/** Where the user is, kept in the URL's fragment: `#/topics/orders/partitions?partitions.page=2`. */
import { useEffect, useState } from "preact/hooks";

/** Undefined or empty removes a parameter. */
export type Changes = Readonly<Record<string, string | number | undefined>>;

export function linkTo(...parts: string[]): string {
  return `#/${parts.map((part) => encodeURIComponent(part.toWellFormed())).join("/")}`;
}

export function usePath(): string[] {
  try {
    return split(useHash()).path.slice(2).split("/").map(decodeURIComponent);
  } catch {
    return [""];
  }
}

/** The state of the page that survives a reload, Back and a shared link. Anybody can have written its values. */
export function useParameters(): Partial<Record<string, string>> {
  return Object.fromEntries(split(useHash()).parameters);
}

/** Only a step of its own is undone by Back, which should not have to go through every letter of a filter. */
export function setParameters(changes: Changes, { isStep = false } = {}): void {
  const address = withParameters(location.hash, changes);
  if (address === location.hash) return;
  history[isStep ? "pushState" : "replaceState"](history.state, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function withParameters(link: string, changes: Changes): string {
  const { path, parameters } = split(link);
  for (const [name, value = ""] of Object.entries(changes)) {
    if (value === "") parameters.delete(name);
    else parameters.set(name, `${value}`);
  }
  return parameters.size > 0 ? `${path}?${parameters}` : path;
}

function split(hash: string): { path: string; parameters: URLSearchParams } {
  const [path, ...query] = hash.split("?");
  return { path: path || linkTo(), parameters: new URLSearchParams(query.join("?")) };
}

function useHash(): string {
  const [, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return location.hash;
}
