import { MalformedError } from "../reader.ts";

/** Compressed data that would expand to more than the caller allows. */
export class ExpansionError extends MalformedError {
  override name = "ExpansionError";

  constructor(maxBytes: number) {
    super(`the data expands to more than ${maxBytes} bytes`);
  }
}

/** Scratch memory is reused from batch to batch up to this size. Any larger is left to the garbage collector. */
export const KEPT_SCRATCH_BYTES = 4 * 1024 * 1024;
