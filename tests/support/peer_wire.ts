import { Wire } from "../../broker/peers/wire.ts";

/** A wire that receives `bytes` and then ends. */
export function wireOf(bytes, seal?) {
  const sent = [];
  const wire = new Wire({
    read(into) {
      const chunk = bytes.subarray(0, into.length);
      into.set(chunk);
      bytes = bytes.subarray(chunk.length);
      return Promise.resolve(chunk.length);
    },
    send: (parts) => Promise.resolve(sent.push(...parts.map((part) => new Uint8Array(part)))),
    close() {},
  });
  if (seal) wire.trust(seal);
  return { wire, sent };
}
