export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** The upper one, of an even number of values. */
export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}
