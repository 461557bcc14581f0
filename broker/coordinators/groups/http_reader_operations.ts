/** The methods of `HttpReaders` that other nodes may call. The compiler holds these shapes to their signatures. */
import * as is from "../../base/shape.ts";
import { TopicIdPartition } from "../../metadata/commands.ts";
import {
  type HttpReaders,
  Instance,
  Move,
  PartitionProgress,
  Position,
  ReaderId,
  ReadOptions,
} from "./http_readers.ts";

const { topics, pattern, assigned, seeks } = Instance.fields;
const Target = is.object({
  ...Position.fields,
  metadata: is.optional(is.string),
  resetNumber: is.optional(is.integer),
  wasNamed: is.optional(is.boolean),
});

export const OPERATIONS = {
  create: { args: is.tuple(ReaderId, Instance), result: is.nothing },
  use: {
    args: is.tuple(ReaderId, is.optional(is.object({ isToRead: is.optional(is.boolean), ...ReadOptions.fields }))),
    result: is.object({ instance: Instance, positions: is.array(Position) }),
  },
  choose: { args: is.tuple(ReaderId, is.object({ topics, pattern, assigned, seeks })), result: is.nothing },
  seek: { args: is.tuple(ReaderId, is.array(Position)), result: is.nothing },
  dismiss: { args: is.tuple(ReaderId), result: is.nothing },
  look: {
    args: is.tuple(ReaderId, is.array(TopicIdPartition), is.optional(is.object({ mayShare: is.boolean }))),
    result: is.array(PartitionProgress),
  },
  take: {
    args: is.tuple(ReaderId, is.array(Move), is.number, is.optional(ReadOptions)),
    result: is.array(is.boolean),
  },
  finishRead: { args: is.tuple(ReaderId, is.string), result: is.boolean },
  giveBack: { args: is.tuple(ReaderId, is.array(Move), is.optional(ReadOptions)), result: is.nothing },
  commit: {
    args: is.tuple(ReaderId, is.array(Target), is.oneOf("forward", "initial", "exact", "reset")),
    result: is.nothing,
  },
  deleteGroup: { args: is.tuple(ReaderId), result: is.nothing },
} satisfies { [Name in keyof HttpReaders]?: Signature<HttpReaders[Name]> };
export type Operation = keyof typeof OPERATIONS;

interface Signature<Method extends (...args: never) => unknown> {
  readonly args: is.Shape<Readonly<Parameters<Method>>>;
  readonly result: is.Shape<ReadonlyLists<Awaited<ReturnType<Method>>>>;
}

/** A shape's lists are read-only, where a method's results are not. */
type ReadonlyLists<T> = T extends object ? { readonly [Key in keyof T]: Readonly<T[Key]> } : T;

export const OperationCall = is.where(
  is.object({ operation: is.keyOf(OPERATIONS), args: is.tuple(ReaderId) }),
  ({ operation, args }) => OPERATIONS[operation].args(args),
);
