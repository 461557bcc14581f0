/** No argument can hold this. */
const GAP = "\0";
const SPLIT_LIST = /(?<=:\d+)(?:,\0|\0,\0?)(?=(?:\w+:\/\/)?[\w.[\]:%-]+:\d+(?:[,\0]|$))/g;

/** Puts together again a list like `a:9092, b:9092`, which the shell has split. Its second half would pass for a topic. */
export function joinAddressLists(args: readonly string[]): string[] {
  return args.length === 0 ? [] : args.join(GAP).replace(SPLIT_LIST, ",").split(GAP);
}
