/**
 * Scripts that work at Confluent's REST proxy or Strimzi's bridge. Each starts with a topic `$T` whose first partition has
 * the JSON values 0, 1 and 2, and whose second is empty. `$G` is a group, and `$B` its instance "one".
 *
 * A step is a request, its body, the status, what the reply must contain, and headers.
 */
import assert from "node:assert/strict";

const type = (format) => `application/vnd.kafka.${format}v2+json`;
const sends = (format) => ({ "content-type": type(`${format}.`) });
const at = (offset?) => ({ topic: "$T", partition: 0, offset });
const produce = (
  record,
  format = "json",
  rest = {},
) => ["POST /topics/$T", { records: [record], ...rest }, 200, { offsets: [{ offset: 3 }] }, sends(format)];
const create = (
  settings = {},
) => ["POST /consumers/$G", { "name": "one", "format": "json", "auto.offset.reset": "earliest", ...settings }, 200];
const ASSIGN = ["POST $B/assignments", { partitions: [at()] }, 204];
const read = (
  records,
  query = "timeout=5000",
  accept = type("json."),
) => [`GET $B/records?${query}`, undefined, 200, records, { accept }];
const ALL = [{ value: 0 }, { value: 1 }, { value: 2 }];
const fourthIs = (record, format = "json") => [
  create({ format }),
  ASSIGN,
  ["POST $B/positions", { offsets: [at(3)] }, 204],
  read([record], undefined, type(`${format}.`)),
];
const committed = (offset) => ["GET $B/offsets", undefined, 200, { offsets: [at(offset)] }];
const MANUAL = { "auto.commit.enable": "false" };
const STRIMZI = { "enable.auto.commit": false };

export const CONFLUENT_SCRIPTS = {
  "null schemas": [
    produce({ partition: 0, key: null, value: 7 }, "json", {
      key_schema: null,
      key_schema_id: null,
      value_schema: null,
      value_schema_id: null,
    }),
    ...fourthIs({ key: null, value: 7 }),
  ],
  "a record with neither key nor value": [produce({ partition: 0 }), ...fourthIs({ key: null, value: null })],
  "base64 without padding": [
    produce({ partition: 0, value: "YQ" }, "binary"),
    ...fourthIs({ value: "YQ==" }, "binary"),
  ],
  "numbers in quotes": [
    produce({ partition: "0", value: 7 }),
    create({ "consumer.request.timeout.ms": "500" }),
    ["POST $B/assignments", { partitions: [{ topic: "$T", partition: "0" }] }, 204],
    ["POST $B/positions", { offsets: [at("3")] }, 204],
    read([{ value: 7 }]),
  ],
  "a consumer whose settings are all null": [
    ["POST /consumers/$G", {
      "id": null,
      "name": "one",
      "format": null,
      "auto.offset.reset": null,
      "auto.commit.enable": null,
      "fetch.min.bytes": null,
      "consumer.request.timeout.ms": null,
    }, 200],
    ASSIGN,
    produce({ partition: 0, value: 7 }),
    read([{ value: btoa("7") }], "", type("")),
  ],
  "a body of null": [["POST /consumers/$G", null, 200], create(MANUAL), ASSIGN, read(ALL), [
    "POST $B/offsets",
    null,
    200,
  ], committed(3)],
  "older names, and a format in capitals": [
    create({ name: "other", id: "one", format: "JSON", responseMinBytes: -1, requestWaitMs: 50 }),
    ["POST $B/subscription", { topics: ["$T"], topic_pattern: null }, 204],
    read(ALL),
  ],
  ...Object.fromEntries(
    ["timeout=-1&max_bytes=-1", "max_bytes=0", "timeout=&max_bytes=", "max_bytes=9223372036854775807"]
      .map((query) => [`a read with ${query}`, [create(), ASSIGN, read(ALL, query)]]),
  ),
  "several types in Accept": [
    create({ format: "binary" }),
    ASSIGN,
    read([{ value: btoa("0") }, {}, {}], "", `${type("")}, application/vnd.kafka+json; q=0.9, application/json; q=0.8`),
    read([], "timeout=1", `${type("json.")}, ${type("binary.")}`),
  ],
  "an asynchronous commit": [
    create(MANUAL),
    ASSIGN,
    read(ALL),
    ["POST $B/offsets?async=true", undefined, 200, []],
    committed(3),
  ],
  "a commit of -1": [
    create(MANUAL),
    ASSIGN,
    ["POST $B/offsets", { offsets: [{ ...at(-1), metadata: null }] }, 200],
    committed(0),
  ],
  "committed offsets, without a subscription": [
    create(MANUAL),
    ["POST $B/offsets", { offsets: [at(1)] }, 200],
    committed(2),
  ],
  "positions with null lists, and times in seconds": [
    produce({ partition: 0, value: 7, timestamp: 4_000_000_000_500 }),
    create(),
    ASSIGN,
    ["POST $B/positions", { offsets: [{ ...at(2), metadata: null }], timestamps: null }, 204],
    read([{ value: 2 }, { value: 7 }]),
    ...[4_000_000_000, 4_000_000_000.5, 4_000_000_000_500, "2096-10-02T07:06:40Z"].flatMap((timestamp) => [
      ["POST $B/positions", { offsets: null, timestamps: [{ ...at(), timestamp, metadata: null }] }, 204],
      read([{ value: 7 }]),
    ]),
  ],
  "the root": [["GET /", undefined, 200, {}, { accept: type("") }]],
};

export const STRIMZI_SCRIPTS = {
  "an asynchronous write": [
    ["POST /topics/$T/partitions/0?async=true", { records: [{ value: "a" }] }, 204, undefined, sends("json")],
    ...fourthIs({ value: "a" }),
    ["POST /topics/$T?async=false", { records: [{ value: "b" }] }, 200, { offsets: [{}] }, sends("json")],
  ],
  "no records": [["POST /topics/$T", { records: [] }, 200, { offsets: [] }, sends("json")]],
  "binary with headers": [
    produce({ partition: 0, value: "YQ==", headers: [{ key: "h", value: "YWI=" }] }, "binary"),
    ...fourthIs({ value: "YQ==", headers: [{ key: "h", value: "YWI=" }] }, "binary"),
  ],
  "text with a timestamp": [
    produce({ partition: 0, key: "k", value: "v", timestamp: 1_700_000_000_000 }, "text"),
    ...fourthIs({ key: "k", value: "v", timestamp: 1_700_000_000_000 }, "text"),
  ],
  "every setting of a consumer": [
    create({
      ...STRIMZI,
      "fetch.min.bytes": 1,
      "consumer.request.timeout.ms": 30_000,
      "isolation.level": "read_committed",
    }),
    ASSIGN,
    read(ALL),
    read([], ""),
  ],
  "a consumer without a body": [["POST /consumers/$G", undefined, 200]],
  "a commit names the next offset": [
    create(STRIMZI),
    ["POST $B/offsets", { offsets: [at(1)] }, 204],
    ASSIGN,
    read(ALL.slice(1)),
    ["POST $B/offsets", undefined, 204],
  ],
  "the subscription lists partitions": [
    create(STRIMZI),
    ["GET $B/subscription", undefined, 200, { topics: [], partitions: [] }],
    ASSIGN,
    ["GET $B/subscription", undefined, 200, { topics: ["$T"], partitions: [{ $T: [0] }] }],
    ["POST $B/assignments", { partitions: [] }, 204],
    ["GET $B/subscription", undefined, 200, { topics: [], partitions: [] }],
  ],
  "an empty subscription": [
    create(STRIMZI),
    ["POST $B/subscription", { topics: ["$T"] }, 204],
    ["POST $B/subscription", { topics: [] }, 204],
    ["GET $B/subscription", undefined, 200, { topics: [] }],
    ["DELETE $B/subscription", undefined, 204],
    ["DELETE $B", undefined, 204],
  ],
  "the end and the beginning": [
    create(STRIMZI),
    ASSIGN,
    ["POST $B/positions/end", { partitions: [at()] }, 204],
    read([], "timeout=300"),
    ["POST $B/positions/beginning", { partitions: [] }, 204],
    read(ALL),
  ],
  "a new topic": [
    ["POST /admin/topics", { topic_name: "$T-a", partitions_count: null, replication_factor: null }, 201],
    ["POST /admin/topics", { topic_name: "$T-b", partitions_count: 2, replication_factor: 1 }, 201],
    ["GET /topics/$T-b/partitions", undefined, 200, [{ partition: 0 }, {
      partition: 1,
      replicas: [{ in_sync: true }],
    }]],
    ["GET /topics/$T/partitions/0/offsets", undefined, 200, { beginning_offset: 0, end_offset: 3 }],
  ],
  "probes and descriptions": ["/healthy", "/ready", "/openapi", "/openapi/v3"].map((
    path,
  ) => [`GET ${path}`, undefined, 200]),
};

const refused = (request, body, status, message, headers?) => [request, body, status, { message }, headers];
const RECORDS = { records: [{ value: 1 }] };

/** What the manual lists as refused. */
export const REFUSED_SCRIPTS = {
  "schemas": [
    refused(
      "POST /topics/$T",
      { ...RECORDS, value_schema: "{}" },
      422,
      /value_schema: .*no schema registry/,
      sends("json"),
    ),
    refused("POST /topics/$T", RECORDS, 415, /schema registry/, sends("avro")),
    refused("POST /consumers/$G", { format: "protobuf" }, 422, /no schema registry/),
  ],
  "settings that cannot be kept": [
    refused("POST /consumers/$G", { "auto.offset.reset": "none" }, 422, /give earliest or latest/),
    refused("POST /consumers/$G", { "isolation.level": "read_uncommitted" }, 422, /only read_committed/),
  ],
  "contradictions": [
    refused(
      "POST /topics/$T/partitions/0",
      { records: [{ partition: 1, value: 1 }] },
      422,
      /records\[0\].*the path/,
      sends("json"),
    ),
    refused("POST /consumers/$G", { ...STRIMZI, "auto.commit.enable": "true" }, 422, /disagree/),
    create(),
    refused("POST $B/subscription", { topics: ["$T"], topic_pattern: "a" }, 422, /either/),
    refused("POST $B/offsets", { offsets: [at(1)], partitions: [at(2)] }, 422, /either/),
  ],
  "bad values": [
    refused("POST /topics/$T?async=maybe", RECORDS, 400, /async/),
    refused("POST /topics/$T", { records: [{ value: "YWJjZ" }] }, 422, /base64/, sends("binary")),
    refused("POST /topics/$T", { records: [{ partition: "" }] }, 422, /partition/),
  ],
  "a position in a partition that the consumer does not read": [
    create(),
    refused("POST $B/positions", { offsets: [at(1)] }, 409, /does not read/),
    refused("POST $B/positions/end", { partitions: [at()] }, 409, /does not read/),
  ],
  "what does not exist yet": [
    create(),
    refused("POST $B/assignments", { partitions: [{ topic: "later", partition: 0 }] }, 404, /later/),
    ASSIGN,
    refused("POST $B/positions", { offsets: [at(4)] }, 416, /ends at 3/),
  ],
};

/** `send` takes a method, a path, a body and headers, and gives a `Response`. `name` is for the topic and the group. */
export async function runScript(send, name, steps) {
  const fill = (text) => text.replace("$B", "/consumers/$G/instances/one").replace(/\$[TG]/g, name);
  const setUp = [
    ["POST /admin/topics", { topic_name: "$T", partitions_count: 2 }, 201],
    [
      "POST /topics/$T",
      { records: ALL.map(({ value }) => ({ value: btoa(value), partition: 0 })) },
      200,
      undefined,
      sends("binary"),
    ],
  ];
  for (const [request, body, status, expected, headers] of [...setUp, ...steps]) {
    const [method, path] = fill(request).split(" ");
    const json = body === undefined ? undefined : fill(JSON.stringify(body));
    const reply = await send(method, path, json, { ...json && { "content-type": type("") }, ...headers });
    const text = await reply.text();
    assert.equal(reply.status, status, `${request}: ${reply.status} ${text}`);
    if (expected !== undefined) assert(contains(JSON.parse(text), expected, fill), `${request}: ${text}`);
  }
}

function contains(actual, expected, fill) {
  if (expected instanceof RegExp) return expected.test(actual);
  if (typeof expected === "string") return actual === fill(expected);
  if (typeof expected !== "object" || expected === null) return actual === expected;
  if (Array.isArray(expected) && actual?.length !== expected.length) return false;
  return Object.entries(expected).every(([key, value]) => contains(actual?.[fill(key)], value, fill));
}
