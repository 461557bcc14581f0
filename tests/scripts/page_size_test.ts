import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { join } from "node:path";
import { faultsWith16KbPages } from "../../scripts/compile/page_size.ts";
import { PROJECT_ROOT } from "../../scripts/harness/cache.ts";
import { tryRun } from "../../scripts/harness/command.ts";
import { temporaryDirectory } from "../support/real.ts";

const PT_NOTE = 4;

/** The headers of a program whose first segment is sound. */
function programWith({ type = 1, position = 0x5000, address = 0x9000, alignment = 0x4000 }) {
  const bytes = Buffer.alloc(64 + 2 * 56);
  bytes.write("\x7fELF\x02\x01");
  bytes.writeBigUInt64LE(64n, 32);
  bytes.writeUInt16LE(56, 54);
  bytes.writeUInt16LE(2, 56);
  [[1, 0, 0, 0x4000], [type, position, address, alignment]].forEach(([type, position, address, alignment], index) => {
    const fields = [type, position, address, address, 0x4800, 0x4800, alignment];
    fields.forEach((value, field) => bytes.writeBigUInt64LE(BigInt(value), 64 + 56 * index + 8 * field));
  });
  return bytes;
}

Deno.test("each way in which a segment can fail with 16 KB pages is found", () => {
  const faultsOf = (segment) => faultsWith16KbPages(programWith(segment)).join();
  assert.equal(faultsOf({}), "");
  assert.equal(faultsOf({ type: PT_NOTE, alignment: 4 }), "");
  assert.match(faultsOf({ alignment: 0x1000 }), /^the segment at 0x9000 is aligned to 4096 bytes$/);
  assert.match(faultsOf({ address: 0xa000 }), /another place within a page/);
  assert.match(faultsOf({ address: 0x5000 }), /shares a page/);
});

Deno.test("the script passes only a program that it has read and found sound", async () => {
  using directory = temporaryDirectory();
  const file = join(directory.path, "rivulet");
  const check = async (bytes) => {
    Deno.writeFileSync(file, bytes);
    const script = join(PROJECT_ROOT, "scripts/check_page_size.ts");
    const { code, stdout, stderr } = await tryRun([Deno.execPath(), "run", "-A", "--quiet", script, file]);
    return `${code} ${stdout}${stderr}`;
  };
  assert.match(await check(programWith({})), /^0 .* suits 16 KB pages\n$/);
  assert.match(await check(programWith({ alignment: 0x1000 })), /^1 .* does not suit/);
  assert.match(await check(Buffer.from("#!/bin/sh\n")), /^1 Cannot check .*no 64-bit ELF/);
  assert.match(await check(programWith({}).subarray(0, 100)), /^1 Cannot check/);
});
