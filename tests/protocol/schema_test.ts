import assert from "node:assert/strict";
import { frameRequest, frameResponse, readRequestHeader } from "../../protocol/api.ts";
import { apiVersionsApi } from "../../protocol/messages/api_versions.ts";
import { MalformedError, MAX_ELEMENTS_PER_MESSAGE, Reader } from "../../protocol/reader.ts";
import {
  array,
  bytes,
  decode,
  encode,
  int32,
  int64,
  int8,
  LONG_MAX,
  nullable,
  optional,
  records,
  string,
  struct,
  tagged,
} from "../../protocol/schema.ts";
import { concat } from "../../protocol/writer.ts";
import { join, noise } from "./support.ts";

const hex = (text) => Uint8Array.fromHex(text.replaceAll(" ", ""));

Deno.test("an int64 keeps its value, Long.MAX_VALUE and Long.MIN_VALUE included", () => {
  const cases = [
    [LONG_MAX, "7fffffffffffffff"],
    [-LONG_MAX, "8000000000000000"],
    [-1, "ffffffffffffffff"],
    [2 ** 31, "0000000080000000"],
    [Number.MAX_SAFE_INTEGER, "001fffffffffffff"],
    [-(2 ** 32) - 1, "fffffffeffffffff"],
  ];
  for (const [value, encoded] of cases) {
    assert.equal(encode(int64, value).toHex(), encoded);
    assert.equal(decode(int64, hex(encoded)), value);
  }
  assert.equal(decode(int64, hex("7ffffffffffffffe")), LONG_MAX, "a neighbour rounds, and does not wrap");
});

Deno.test("lengths and nulls take their classic and compact forms", () => {
  const cases = [
    [string, "é", "0002 c3a9", "03 c3a9"],
    [string, "\ufeff", "0003 efbbbf", "04 efbbbf"],
    [nullable(string), null, "ffff", "00"],
    [bytes, Uint8Array.of(7), "00000001 07", "02 07"],
    [nullable(array(int8)), null, "ffffffff", "00"],
    [array(int8), Array(127).fill(0), `0000007f ${"00".repeat(127)}`, `8001 ${"00".repeat(127)}`],
    [nullable(struct({ a: int8 })), null, "ff", "ff"],
    [nullable(struct({ a: int8 })), { a: 5 }, "01 05", "01 05 00"],
  ];
  for (const [type, value, classic, compact] of cases) {
    for (const [flexible, encoded] of [[false, classic], [true, compact]]) {
      assert.deepEqual(encode(type, value, 0, flexible), hex(encoded));
      assert.deepEqual(decode(type, hex(encoded), 0, flexible), value);
    }
  }
});

Deno.test("where null is not allowed, it is refused when read and sent as empty", () => {
  const type = nullable(string, { since: 7 });
  assert.throws(() => decode(type, hex("ffff"), 6), MalformedError);
  assert.deepEqual(encode(type, null, 6), hex("0000"));
});

Deno.test("a length or count is checked before anything is allocated for it", () => {
  for (const type of [bytes, records, array(int32), array(struct({}))]) {
    for (const length of ["7fffffff", "fffffffe"]) assert.throws(() => decode(type, hex(length)), MalformedError);
    assert.throws(() => decode(type, hex("ffffffff0f"), 0, true), MalformedError);
  }
  const half = Array(MAX_ELEMENTS_PER_MESSAGE / 2).fill(0);
  const nested = array(array(int8));
  assert.throws(() => decode(nested, encode(nested, [half, half])), /more than 250000 array elements/);
});

Deno.test("a string that could not be sent back is refused", () => {
  assert.throws(() => decode(string, join(hex("7fff"), Array(0x7fff).fill(0xff))), /longer than 32767 bytes/);
});

Deno.test("a tagged field is left out at its default, and an unknown one is skipped", () => {
  const type = struct({ known: tagged(1, optional(int8, -1)) });
  assert.deepEqual(encode(type, { known: -1 }, 0, true), hex("00"));
  assert.deepEqual(encode(type, { known: 5 }, 0, true), hex("01 01 01 05"));
  assert.deepEqual(decode(type, hex("02 00 02 aaaa 01 01 05"), 0, true), { known: 5 });
  assert.throws(() => decode(type, hex("01 01 02 0505"), 0, true), /does not match its length/);
});

Deno.test("large record sets are attached in their place", () => {
  const type = struct({ first: records, second: records, last: int8 });
  const message = { first: noise(5000), second: noise(6000, 3), last: 9 };
  assert.deepEqual(decode(type, encode(type, message)), message);
});

Deno.test("the client id stays classic in a flexible header, and may be null", () => {
  const header = { version: 3, correlationId: 1, clientId: null };
  const frame = concat(frameRequest(apiVersionsApi, header, { clientSoftwareName: "", clientSoftwareVersion: "" }));
  assert.deepEqual(frame, hex("0000000e 0012 0003 00000001 ffff 00 01 01 00"));
  assert.deepEqual(readRequestHeader(new Reader(frame.subarray(4))), { apiKey: 18, ...header });
});

Deno.test("the ApiVersions response header never has a tagged section", () => {
  const frame = concat(frameResponse(apiVersionsApi, { version: 3, correlationId: 1 }, { errorCode: 0, apiKeys: [] }));
  assert.deepEqual(frame, hex("0000000c 00000001 0000 01 00000000 00"));
});
