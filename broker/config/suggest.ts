/** Ends a message about an unknown name with the one of `names` that was probably meant, if any is close. */
export function didYouMean(unknown: string, names: Iterable<string>, spell = (name: string) => name): string {
  const typed = unknown.toLowerCase().replace(/[_-]/g, ".");
  let best: string | undefined;
  let bound = Math.min(4, Math.floor(typed.length / 4)) + 1;
  for (const name of names) {
    if (Math.abs(name.length - typed.length) >= bound) continue;
    const distance = editDistance(typed, name);
    if (distance < bound) [best, bound] = [name, distance];
  }
  return best === undefined ? "" : `; did you mean ${spell(best)}?`;
}

function editDistance(a: string, b: string): number {
  let above = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const row = [i + 1];
    for (let j = 0; j < b.length; j++) {
      row.push(Math.min(row[j] + 1, above[j + 1] + 1, above[j] + (a[i] === b[j] ? 0 : 1)));
    }
    above = row;
  }
  return above[b.length];
}
