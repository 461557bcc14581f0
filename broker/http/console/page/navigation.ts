/** Where the user is, kept in the URL's fragment: `#/topics/orders/partitions`. */
import { useEffect, useState } from "preact/hooks";

export function linkTo(...parts: string[]): string {
  return `#/${parts.map((part) => encodeURIComponent(part.toWellFormed())).join("/")}`;
}

export function usePath(): string[] {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  try {
    return hash.slice(2).split("/").map(decodeURIComponent);
  } catch {
    return [""];
  }
}
