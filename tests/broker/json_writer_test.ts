import assert from "node:assert/strict";
import * as fc from "fast-check";
import { isJson, isUtf8 } from "../../broker/base/json_syntax.ts";
import { JsonWriter } from "../../broker/base/json_writer.ts";
import { cutEnvelope } from "../../broker/http/json_source.ts";
import { LineSplitter as BodySplitter } from "../../broker/http/lines.ts";
import { LineSplitter as InputSplitter } from "../../cli/produce/lines.ts";

const utf8 = (text) => new TextEncoder().encode(text);

Deno.test("JSON that is built from bytes is what JSON.stringify gives", () => {
  const text = fc.oneof(fc.string({ unit: "binary" }), fc.string({ unit: "binary-ascii", size: "large" }));
  const number = fc.oneof(fc.maxSafeInteger(), fc.nat(), fc.constantFrom(999_999_999, 1e9, 1e12, 2 ** 53 - 1, 2 ** 63));
  fc.assert(
    fc.property(text, fc.uint8Array({ size: "large" }), number, (text, bytes, number) => {
      const out = new JsonWriter(1);
      out.ascii("[");
      out.string(utf8(text));
      out.bytes(utf8(","));
      out.base64(bytes);
      out.ascii(",");
      out.integer(number);
      out.ascii("]");
      assert.deepEqual(out.take(), utf8(JSON.stringify([text, bytes.toBase64(), number])));
    }),
    { numRuns: 500 },
  );
});

Deno.test("JSON must be UTF-8, may be deep, and ends where it seems to", () => {
  assert(isJson(utf8(` ${'[{"é":'.repeat(500)}-0.5E+3${"}]".repeat(500)}\r\n`)));
  for (const text of ["", "\ufeff1", "1\0", "[1}", "01", '"\\u12"', "1\x05", "truee", "[1,]", '{"a":1,}']) {
    assert(!isJson(utf8(text)), text);
  }
  const broken = Uint8Array.of(0x22, 0xc3, 0x22);
  assert.deepEqual([isJson(broken), isUtf8(broken)], [false, false]);
});

Deno.test("bytes count as JSON exactly if JSON.parse takes them", () => {
  const parses = (text) => Promise.try(JSON.parse, text).then(() => true, () => false);
  const edit = fc.constantFrom("", ...'"\\,:[]{} \t\r\n\v\0\x7f01-+.eEué/tfn');
  const agrees = async (value, indent, position, length, insert) => {
    const whole = [...JSON.stringify(value, null, indent)];
    const text = whole.toSpliced(position % (whole.length + 1), length, insert).join("");
    assert.equal(isJson(utf8(text)), await parses(text));
  };
  const value = fc.jsonValue({ maxDepth: 2, stringUnit: "binary" });
  return fc.assert(fc.asyncProperty(value, fc.nat(1), fc.nat(), fc.nat(2), edit, agrees), { numRuns: 2000, seed: 1 });
});

Deno.test("lines are the same wherever their bytes are cut into chunks", () => {
  const text = (bytes) => new TextDecoder().decode(bytes);
  // The last three hold bytes that differ from a line feed in one bit.
  const line = fc.string({ unit: fc.constantFrom("a", " ", "\v", "*", "Ċ") });
  const sizes = fc.array(fc.integer({ min: 1, max: 20 }), { minLength: 1 });
  fc.assert(
    fc.property(fc.array(line), fc.constantFrom("\n", "\r\n"), sizes, (lines, end, sizes) => {
      const bytes = utf8(`\ufeff${[...lines, "last"].join(end)}`);
      const chunks = [];
      for (let at = 0; at < bytes.length;) chunks.push(bytes.subarray(at, at += sizes[chunks.length % sizes.length]));
      const [input, body] = [new InputSplitter(100), new BodySplitter(100)];
      const ofInput = [...chunks.flatMap((chunk) => [...input.split(chunk)]), ...input.rest()];
      assert.deepEqual(ofInput.map(text), [...lines, "last"]);
      const ofBody = [];
      for (const chunk of [...chunks, undefined]) body.split(chunk, (line, at) => ofBody.push([at, text(line)]));
      const numbered = [...lines, "last"].map((line, at) => [at + 1, line]).filter(([, line]) => /[^ ]/.test(line));
      assert.deepEqual(ofBody, numbered);
    }),
    { numRuns: 500, seed: 1 },
  );
});

Deno.test("an envelope is cut exactly if it is a JSON object, and nothing in it changes", () => {
  const text = (bytes) => new TextDecoder().decode(bytes);
  const field = fc.jsonValue({ maxDepth: 2 });
  const record = fc.record({ key: field, value: field, keys: field }, { requiredKeys: [] });
  const edit = fc.constantFrom("", ...'"\\,:[]{} \n0');
  fc.assert(
    fc.property(fc.array(record), fc.nat(1), fc.nat(), fc.nat(1), edit, (records, indent, position, length, insert) => {
      const whole = JSON.stringify({ records }, null, indent).replace('"value"', '"v\\u0061lue"');
      const { outline, sources } = cutEnvelope(utf8(`\ufeff ${whole}\n`));
      for (const [at, cut] of JSON.parse(text(outline)).records.entries()) {
        assert.deepEqual(Object.keys(cut), Object.keys(records[at]));
        for (const name of ["key", "value"].filter((name) => name in cut)) {
          const source = sources[cut[name]];
          assert.equal(source && text(source), records[at][name] === null ? null : JSON.stringify(records[at][name]));
        }
      }
      const at = 1 + position % whole.length;
      const edited = utf8(whole.slice(0, at) + insert + whole.slice(at + length));
      assert.equal(cutEnvelope(edited) !== undefined, isJson(edited));
    }),
    { numRuns: 500 },
  );
});
