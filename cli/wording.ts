export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

/** Indented lines for partitions named `topic-index`, one for each topic. */
export function byTopic(partitionNames: readonly string[]): string[] {
  const topics = Map.groupBy(partitionNames, (name) => name.slice(0, name.lastIndexOf("-")));
  return Array.from(topics, ([topic, names]) => {
    const indexes = names.map((name) => Number(name.slice(topic.length + 1))).sort((a, b) => a - b);
    return `    ${topic}: partition${indexes.length === 1 ? "" : "s"} ${indexes.join(", ")}`;
  });
}
