/** For what is learned about topics, which would otherwise be kept for every topic that there ever was. */
export function dropExpired(entries: Map<string, { readonly untilMs: number }>, nowMs: number): void {
  for (const [key, { untilMs }] of entries) if (untilMs < nowMs) entries.delete(key);
}
