import { ErrorCode, errorFields, KafkaError, NO_ERROR } from "../../protocol/errors.ts";

interface ItemOutcome<Item, Result> {
  readonly item: Item;
  readonly result?: Result;
  readonly error: { errorCode: ErrorCode; errorMessage: string | null };
}

/** Carries out an admin request's items in turn, each succeeding or failing alone. One that is named twice is refused. */
export async function forEachItem<Item, Result>(
  items: readonly Item[],
  keyOf: (item: Item) => string,
  perform: (item: Item) => Result | Promise<Result>,
  codeForTwins = ErrorCode.InvalidRequest,
): Promise<ItemOutcome<Item, Result>[]> {
  const outcomes: ItemOutcome<Item, Result>[] = [];
  for (const [item, ...twins] of Map.groupBy(items, keyOf).values()) {
    try {
      if (twins.length > 0) throw new KafkaError(codeForTwins, "The request names this more than once");
      outcomes.push({ item, result: await perform(item), error: NO_ERROR });
    } catch (error) {
      outcomes.push({ item, error: errorFields(error) });
    }
  }
  return outcomes;
}
