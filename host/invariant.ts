/** A bug in Rivulet, after which its memory cannot be trusted. It stops the broker, also by way of `logBug`. */
export class InvariantError extends Error {
  override name = "InvariantError";
}

/** For what only a bug of ours can make false. Bytes from a socket or a disk must be validated before they get here. */
export function invariant(condition: unknown, broken: string): asserts condition {
  if (!condition) throw new InvariantError(broken);
}
