/** Cheaper stand-ins for work that has no bearing on what happens in a seed, but takes a quarter of its time. */
import { TAG_BYTES } from "../../../broker/peers/seal.ts";
import { allocate } from "../bytes.ts";

const BLANK_TAG = new Uint8Array(TAG_BYTES);
const ABORTED = new DOMException("The signal has been aborted", "AbortError");

/** Nobody forges a peer's frame here. */
export const NO_ENCRYPTION = {
  close: (parts, send) => (parts.forEach(send), BLANK_TAG),
  open: (content) => content,
};

/** These replace parts of the runtime, not of Rivulet. They are in force until the result is disposed. */
export function takeShortcuts() {
  const stack = new DisposableStack();
  const replace = (object, name, replacement) => {
    const original = object[name];
    object[name] = replacement(original);
    stack.defer(() => object[name] = original);
  };
  // Each abort would otherwise capture a stack, and each text get a buffer of its own.
  replace(AbortController.prototype, "abort", (abort) =>
    function (reason = ABORTED) {
      abort.call(this, reason);
    });
  replace(TextEncoder.prototype, "encode", (encode) =>
    function (text = "") {
      const bytes = allocate(text.length);
      return this.encodeInto(text, bytes).read === text.length ? bytes : encode.call(this, text);
    });
  return stack;
}
