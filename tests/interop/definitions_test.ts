/** Holds our message declarations against the JSON definitions that Kafka ships inside its client jar. */
import assert from "node:assert/strict";
import { basename, join } from "node:path";
import { FIRST_OWN_KEY } from "../../protocol/api.ts";
import { ZERO_UUID } from "../../protocol/schema.ts";
import { run } from "../../scripts/harness/command.ts";
import { KAFKA_VERSION } from "../../scripts/harness/maven.ts";
import { DECLARED_APIS, isPresent, versionsOf } from "../protocol/declared_apis.ts";
import { interopTest, mavenJars } from "./toolchains.ts";

/** Newest first. Kafka 4 dropped old versions that clients still use. */
const RELEASES = [KAFKA_VERSION, "3.9.1"];

async function definitionsIn(release) {
  const jars = await mavenJars(`org.apache.kafka:kafka-clients:${release}`);
  const jar = jars.find((path) => basename(path).startsWith("kafka-clients"));
  const cwd = await Deno.makeTempDir();
  try {
    await run(["jar", "xf", jar, "common/message"], { cwd });
    const folder = join(cwd, "common/message");
    return Array.from(Deno.readDirSync(folder))
      .filter(({ name }) => name.endsWith(".json"))
      .map(({ name }) => JSON.parse(Deno.readTextFileSync(join(folder, name)).replace(/^\s*\/\/.*/gm, "")));
  } finally {
    await Deno.remove(cwd, { recursive: true });
  }
}

/** Kafka writes a range as "3", "3-5", "3+" or "none". */
function covers(range = "none", version) {
  const [min, max = min] = range.replace("+", "-Infinity").split("-").map(Number);
  return min <= version && version <= max;
}

/** One line for each field on the wire, in order, so that a mismatch reads as a diff. */
function line(path, { type, nullable, tag, fallback }) {
  const traits = [nullable && "nullable", tag !== undefined && `tag ${tag}`, `default ${JSON.stringify(fallback)}`];
  return [`${path}: ${type}`, ...traits.filter(Boolean)].join(", ");
}

function ourLines(fields, version, prefix = "") {
  return fields.filter((field) => isPresent(field, version)).flatMap(({ name, type, tag, fallback }) => {
    const inner = type.element ?? type;
    const isEmpty = fallback === type.zero && ["array", "struct", "bytes", "records"].includes(type.kind);
    return [
      line(prefix + name, {
        type: type.element ? `[]${inner.kind}` : type.kind,
        nullable: version >= type.nullableSince,
        tag,
        fallback: isEmpty ? "empty" : fallback,
      }),
      ...ourLines(inner.fields ?? [], version, `${prefix}${name}.`),
    ];
  });
}

function kafkaLines(fields, version, definition, prefix = "") {
  return fields.filter((field) => covers(field.versions, version)).flatMap((field) => {
    const name = field.name[0].toLowerCase() + field.name.slice(1);
    const common = definition.commonStructs?.find((struct) => struct.name === field.type.replace("[]", ""));
    const children = field.fields ?? common?.fields;
    assert.equal(field.flexibleVersions, undefined, `${name} has its own flexible versions, which we cannot declare`);
    return [
      line(prefix + name, {
        type: children ? field.type.replace(/\w+/, "struct") : field.type,
        nullable: covers(field.nullableVersions, version),
        tag: covers(field.taggedVersions, version) ? field.tag : undefined,
        fallback: kafkaDefault(field),
      }),
      ...kafkaLines(children ?? [], version, definition, `${prefix}${name}.`),
    ];
  });
}

function kafkaDefault({ type, default: given }) {
  if (given === "null") return null;
  if (type === "bool") return String(given) === "true";
  if (type === "string") return given ?? "";
  if (type === "uuid") return given ?? ZERO_UUID;
  return /^(u?int|float)\d+$/.test(type) ? Number(given ?? 0) : "empty";
}

interopTest("message declarations match Kafka's definitions", ["mvn", "jar"], async (test) => {
  const definitions = [];
  for (const release of RELEASES) definitions.push(...await definitionsIn(release));

  for (const api of DECLARED_APIS.filter(({ key }) => key < FIRST_OWN_KEY)) {
    for (const [direction, suffix] of [["request", "Request"], ["response", "Response"]]) {
      const name = api.name + suffix;
      await test.step(name, () => {
        for (const version of versionsOf(api)) {
          const definition = definitions.find((each) => each.name === name && covers(each.validVersions, version));
          assert.ok(definition, `Kafka has no ${name} v${version}`);
          assert.deepEqual(
            {
              version,
              key: api.key,
              flexible: version >= api.flexibleSince,
              fields: ourLines(api[direction].fields, version),
            },
            {
              version,
              key: definition.apiKey,
              flexible: covers(definition.flexibleVersions, version),
              fields: kafkaLines(definition.fields, version, definition),
            },
          );
        }
      });
    }
  }
});
