/** What `node:crypto` does not tell about a certificate, read from DER that the TLS library has already parsed. */

interface Element {
  readonly tag: number;
  readonly content: Uint8Array;
  readonly whole: Uint8Array;
}

const VERSION_TAG = 0xa0;
const KEYWORDS: Record<string, string> = {
  "2.5.4.3": "CN",
  "2.5.4.6": "C",
  "2.5.4.7": "L",
  "2.5.4.8": "ST",
  "2.5.4.9": "STREET",
  "2.5.4.10": "O",
  "2.5.4.11": "OU",
  "0.9.2342.19200300.100.1.1": "UID",
  "0.9.2342.19200300.100.1.25": "DC",
};
/** By the tag of a string type. */
const ENCODINGS: Record<number, string> = { 12: "utf-8", 19: "utf-8", 20: "latin1", 22: "utf-8", 30: "utf-16be" };

export function isVersion3(certificate: Uint8Array): boolean {
  const [first] = fieldsOf(certificate);
  return first.tag === VERSION_TAG && first.content.at(-1) === 2;
}

/** Of a version 3 certificate, as Java's `X500Principal.getName` gives it, so that ACLs carry over from Kafka. */
export function subjectOf(certificate: Uint8Array): string {
  const [_version, _serial, _algorithm, _issuer, _validity, subject] = fieldsOf(certificate);
  return elementsIn(subject.content).reverse()
    .map(({ content }) => elementsIn(content).map(formatAttribute).join("+"))
    .join(",");
}

function formatAttribute({ content }: Element): string {
  const [type, value] = elementsIn(content);
  const oid = formatOid(type.content);
  const [keyword, encoding] = [KEYWORDS[oid], ENCODINGS[value.tag]];
  if (!keyword || !encoding) return `${keyword ?? oid}=#${value.whole.toHex()}`;
  const text = new TextDecoder(encoding, { fatal: true, ignoreBOM: true }).decode(value.content);
  return `${keyword}=${
    text.replace(/[,=+<>#;"\\]|(?<=^[ \r]*)[ \r]|[ \r](?=[ \r]*$)/g, "\\$&").replaceAll("\0", "\\00")
  }`;
}

function formatOid(bytes: Uint8Array): string {
  const arcs = [0n];
  for (const byte of bytes) {
    arcs.push(arcs.pop()! << 7n | BigInt(byte & 0x7f));
    if (byte < 0x80) arcs.push(0n);
  }
  const root = arcs[0] < 80n ? arcs[0] / 40n : 2n;
  return [root, arcs[0] - 40n * root, ...arcs.slice(1, -1)].join(".");
}

function fieldsOf(certificate: Uint8Array): Element[] {
  const [signed] = elementsIn(elementsIn(certificate)[0].content);
  return elementsIn(signed.content);
}

function elementsIn(bytes: Uint8Array): Element[] {
  const elements = [];
  while (bytes.length > 0) {
    const start = bytes[1] < 0x80 ? 2 : 2 + (bytes[1] & 0x7f);
    const length = bytes[1] < 0x80 ? bytes[1] : bytes.subarray(2, start).reduce((sum, byte) => sum * 256 + byte, 0);
    const whole = new Uint8Array(bytes.subarray(0, start + length));
    elements.push({ tag: bytes[0], content: whole.subarray(start), whole });
    bytes = bytes.subarray(start + length);
  }
  return elements;
}
