/** One batch under each codec, as the Java client 4.4.0 wrote it: producer 4321, epoch 3, from sequence 70. */
import { utf8 } from "./support.ts";

export const JAVA_RECORDS = [
  {
    offset: 0,
    timestamp: 1_700_000_000_000,
    key: utf8("key"),
    value: utf8("ab".repeat(40)),
    headers: [{ key: utf8("h"), value: utf8("v") }, { key: utf8("n"), value: null }],
  },
  { offset: 1, timestamp: 1_700_000_009_000, key: null, value: utf8(""), headers: [] },
  { offset: 2, timestamp: 1_699_999_999_999, key: utf8(""), value: null, headers: [] },
];

const BASE64_BY_CODEC = [
  `AAAAAAAAAAAAAACk/////wLBCQemAAAAAAACAAABi8/laAAAAAGLz+WLKAAAAAAAABDhAAMAAABGAAAAA8IBAAAABmtleaABYWJh
   YmFiYWJhYmFiYWJhYmFiYWJhYmFiYWJhYmFiYWJhYmFiYWJhYmFiYWJhYmFiYWJhYmFiYWJhYmFiYWJhYmFiYWJhYmFiYWJhYmFi
   YWIEAmgCdgJuARAA0IwBAgEAAAwAAQQAAQA=`,
  `AAAAAAAAAAAAAABr/////wKsBrVSAAEAAAACAAABi8/laAAAAAGLz+WLKAAAAAAAABDhAAMAAABGAAAAAx+LCAAAAAAAAP87xMjA
   wMCWnVq5gDExibqQhSmDqYwpj1GA4UIPIxPQHh4GRhYGRgYAC8Ky63MAAAA=`,
  `AAAAAAAAAAAAAABz/////wKezjqKAAIAAAACAAABi8/laAAAAAGLz+WLKAAAAAAAABDhAAMAAABGAAAAA4JTTkFQUFkAAAAAAQAA
   AAEAAAAuczDCAQAAAAZrZXmgAWFi/gIANgIAXAQCaAJ2Am4BEADQjAECAQAADAABBAABAA==`,
  `AAAAAAAAAAAAAABr/////wIxwO+JAAMAAAACAAABi8/laAAAAAGLz+WLKAAAAAAAABDhAAMAAABGAAAAAwQiTRhgQIIrAAAA38IB
   AAAABmtleaABYWICADvwCQQCaAJ2Am4BEADQjAECAQAADAABBAABAAAAAAA=`,
  `AAAAAAAAAAAAAABp/////wLBbfiXAAQAAAACAAABi8/laAAAAAGLz+WLKAAAAAAAABDhAAMAAABGAAAAAyi1L/0AWGQBAFQCwgEA
   AAAGa2V5oAFhYgQCaAJ2Am4BEADQjAECAQAADAABBAABAAEAG+q+AQAA`,
];

export const javaBatch = (codec) => Uint8Array.fromBase64(BASE64_BY_CODEC[codec]);
