import assert from "node:assert/strict";
import * as fc from "fast-check";
import { frameRequest, frameResponse, readRequest, readRequestHeader, readResponse } from "../../protocol/api.ts";
import { MalformedError, Reader } from "../../protocol/reader.ts";
import { formatUuid, LONG_MAX } from "../../protocol/schema.ts";
import { concat } from "../../protocol/writer.ts";
import { DECLARED_APIS, isPresent, versionsOf } from "./declared_apis.ts";
import { check, damage, unlessThrown } from "./support.ts";

const signed = (bits) => fc.integer({ min: -(2 ** (bits - 1)), max: 2 ** (bits - 1) - 1 });
const PRIMITIVES = {
  bool: fc.boolean(),
  int8: signed(8),
  int16: signed(16),
  uint16: fc.nat(0xffff),
  int32: signed(32),
  float64: fc.double(),
  int64: fc.oneof(fc.maxSafeInteger(), fc.constantFrom(-1, LONG_MAX, -LONG_MAX)),
  uuid: fc.uint8Array({ minLength: 16, maxLength: 16 }).map(formatUuid),
  string: fc.string({ unit: "binary", maxLength: 4 }),
  bytes: fc.uint8Array(),
  records: fc.uint8Array(),
};

/** Values as `type` decodes them in `version`: a field that is absent there has its default. */
function valuesOf(type, version) {
  const values = nonNullValuesOf(type, version);
  return version >= type.nullableSince ? fc.option(values) : values;
}

function nonNullValuesOf({ kind, element, fields }, version) {
  if (kind === "array") return fc.array(valuesOf(element, version), { maxLength: 2 });
  if (kind !== "struct") return PRIMITIVES[kind];
  const entries = fields.map((field) => {
    const fallback = fc.constant(field.fallback);
    if (!isPresent(field, version)) return [field.name, fallback];
    const values = valuesOf(field.type, version);
    return [field.name, field.tag === undefined ? values : fc.oneof(values, fallback)];
  });
  return fc.record(Object.fromEntries(entries), { noNullPrototype: true });
}

function withoutLength(parts) {
  const frame = concat(parts);
  assert.equal(new Reader(frame).int32(), frame.length - 4);
  return frame.subarray(4);
}

/** Both directions of an API, headers included. */
function codecsOf(api, version) {
  const header = { version, correlationId: 77, clientId: "test" };
  return [{
    type: api.request,
    write: (request) => withoutLength(frameRequest(api, header, request)),
    read(frame) {
      const reader = new Reader(frame);
      readRequestHeader(reader);
      return readRequest(reader, api, version);
    },
  }, {
    type: api.response,
    write: (response) => withoutLength(frameResponse(api, header, response)),
    read: (frame) => readResponse(frame, api, header),
  }];
}

for (const api of DECLARED_APIS) {
  const cases = versionsOf(api).flatMap((version) => codecsOf(api, version).map((codec) => ({ version, ...codec })));

  Deno.test(`${api.name}: every version reads back what it wrote`, async () => {
    for (const { version, type, write, read } of cases) {
      await check(30, valuesOf(type, version), (message) => assert.deepEqual(read(write(message)), message));
    }
  });

  Deno.test(`${api.name}: a cut or damaged message only ever throws MalformedError`, async () => {
    for (const { version, type, write, read } of cases) {
      await check(60, valuesOf(type, version), fc.noBias(fc.nat()), damage, (message, cut, apply) => {
        const frame = write(message);
        assert.throws(() => read(frame.subarray(0, cut % frame.length)), MalformedError);
        // Handlers echo what they were sent, so whatever does decode must be fit to encode.
        const decoded = unlessThrown(MalformedError, () => read(apply(frame)));
        if (decoded) assert.deepEqual(read(write(decoded)), decoded);
      });
    }
  });
}
