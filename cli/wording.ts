import { errnoOf, messageOf } from "../host/mod.ts";
import { quote } from "../protocol/errors.ts";

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

export function named(noun: string, names: readonly string[]): string {
  return `${noun}${names.length === 1 ? "" : "s"} ${names.map(quote).join(", ")}`;
}

export function size(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function age(ms: number): string {
  const seconds = Math.round(ms / 1000);
  return seconds < 120
    ? `${seconds} s`
    : seconds < 7200
    ? `${Math.round(seconds / 60)} min`
    : `${Math.round(seconds / 3600)} h`;
}

/** A record's timestamp can be any number, also one that no date has. */
export function timeOf(timestampMs: number): string {
  return timestampMs < 0 ? "-" : new Date(timestampMs).toJSON() ?? `${timestampMs}`;
}

/** Indented lines for partitions named `topic-index`, one for each topic. */
export function byTopic(partitionNames: readonly string[]): string[] {
  const topics = Map.groupBy(partitionNames, (name) => name.slice(0, name.lastIndexOf("-")));
  return Array.from(topics, ([topic, names]) => {
    const indexes = names.map((name) => Number(name.slice(topic.length + 1))).sort((a, b) => a - b);
    return `    ${topic}: partition${indexes.length === 1 ? "" : "s"} ${indexes.join(", ")}`;
  });
}

export function whyUnreadable(error: unknown): string {
  return errnoOf(error) === "ENOENT" ? "there is no such file" : messageOf(error);
}
