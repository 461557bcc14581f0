/** Puts replies in a form in which two brokers' can be compared, and compares them. */
import { batchesIn, readBatchHeader } from "../../../protocol/batch.ts";
import { ErrorCode } from "../../../protocol/errors.ts";
import { recordsIn } from "../../../protocol/records.ts";
import { ZERO_UUID } from "../../../protocol/schema.ts";

const WORDING = /errorMessage$/i;
const ERROR_CODE = /errorCode$/i;
const ID = /^(topicId|memberId|leader|producerId|clusterId|replicaDirectoryId)$/;
const PLACE = /^(port|logDir)$/;
const TIME = /(timestamp|TimeMs)$/i;
/** Any later time comes from a broker's clock. The cases' own are earlier, and are compared. */
const YEAR_2001 = 1e12;
const ABSENT = ["", -1, null, ZERO_UUID];
/** Clients find an element by the first of these that it has, so the order of such elements means nothing. */
const KEYS = `name topic topicName topicId groupId transactionalId user key memberId producerId apiKey resourceName
  partitionIndex partition partitionId index principal mechanism`.split(/\s+/);

/**
 * Returns a function for one broker's replies in one story. It numbers ids as they appear, so that it still shows
 * whether two are the same, and whether one is missing.
 */
export function normalizer(prefix) {
  const ids = new Map();
  return function normalize(value, field = "") {
    if (value instanceof Uint8Array) return field === "records" ? normalize(batchesOf(value)) : value.toHex();
    if (Array.isArray(value)) return byKey(value.map((element) => normalize(element)), field);
    if (ERROR_CODE.test(field)) return ErrorCode[value] ?? value;
    if (ABSENT.includes(value)) return value;
    if (typeof value === "object") {
      const fields = Object.entries(value).filter(([name]) => !WORDING.test(name));
      return Object.fromEntries(fields.map(([name, inner]) => [name, normalize(inner, name)]));
    }
    if (ID.test(field)) return ids.get(value) ?? ids.set(value, `id${ids.size + 1}`).get(value);
    if (PLACE.test(field) && value !== 0) return "a place";
    if (TIME.test(field) && value > YEAR_2001) return "a time";
    return typeof value === "string" ? value.replaceAll(prefix, "") : value;
  };
}

function batchesOf(bytes) {
  return Array.from(batchesIn(bytes), (batch) => ({ ...readBatchHeader(batch), contents: [...recordsIn(batch)] }));
}

function byKey(elements, field) {
  // The empty field is that of record batches.
  if (["", "contents", "synonyms"].includes(field)) return elements;
  if (elements.some((element) => typeof element !== "object")) return elements.toSorted().join();
  const keyOf = (element) =>
    KEYS.map((name) => element[name]).find((key) => key === -1 || ![undefined, ...ABSENT].includes(key));
  const groups = Map.groupBy(elements, (element) => keyOf(element) ?? "");
  return Object.fromEntries(
    [...groups].flatMap(([key, twins]) => twins.map((twin, at) => [`[${key}${"'".repeat(at)}]`, twin])),
  );
}

/** One line for each field that differs, as `path: Kafka's value / Rivulet's value`. */
export function differences(kafka, rivulet, path = "") {
  if (isBranch(kafka) && isBranch(rivulet)) {
    return [...new Set([...Object.keys(kafka), ...Object.keys(rivulet)])].sort().flatMap((name) =>
      differences(kafka[name], rivulet[name], name.startsWith("[") ? path + name : `${path}.${name}`)
    );
  }
  // The innermost list is enough to find the field, and is the same whether a version has topic names or ids.
  const tail = /[^.[\]]*\[[^\]]*\][^[]*$/.exec(path)?.[0] ?? path.slice(1);
  return kafka === rivulet ? [] : [`${tail || "reply"}: ${show(kafka)} / ${show(rivulet)}`];
}

function isBranch(value) {
  return typeof value === "object" && value !== null;
}

function show(value) {
  if (value === undefined) return "absent";
  if (!isBranch(value)) return value === "" ? '""' : String(value);
  if (Object.keys(value).length === 0) return "empty";
  const codes = errorsIn(value).filter((code) => code !== "None");
  return codes.length > 0 ? `present with ${[...new Set(codes)].join(", ")}` : "present";
}

/** Every error code in a reply, at any depth. */
export function errorsIn(value) {
  if (!isBranch(value) || value instanceof Uint8Array) return [];
  return Object.entries(value).flatMap(([name, inner]) => ERROR_CODE.test(name) ? [inner] : errorsIn(inner));
}
