/** What consumers put in the opaque fields of JoinGroup and SyncGroup. Each version only adds fields at the end. */
import { MalformedError } from "./reader.ts";
import { array, bytes, decode, encode, type Infer, int16, int32, nullable, since, string, struct } from "./schema.ts";

const LATEST_VERSION = 3;

const partitionsByName = array(struct({ name: string, partitions: array(int32) }));
const subscription = struct({
  version: int16,
  topics: array(string),
  userData: nullable(bytes),
  /** What a cooperative member keeps while it joins. An eager one has given up everything. */
  owned: since(1, partitionsByName),
  generationId: since(2, int32, -1),
  rackId: since(3, nullable(string), null),
});
const assignment = struct({ version: int16, topics: partitionsByName, userData: nullable(bytes) });

export type PartitionsByName = Infer<typeof partitionsByName>;
export type Subscription = Infer<typeof subscription>;
export type Assignment = Infer<typeof assignment>;

export function encodeSubscription(topics: readonly string[], owned?: PartitionsByName): Uint8Array {
  const version = owned ? 1 : 0;
  return encode(subscription, { version, topics, userData: null, owned }, version);
}

/** Throws `MalformedError`. */
export function decodeSubscription(metadata: Uint8Array): Subscription {
  try {
    return decode(subscription, metadata, knownVersion(decode(int16, metadata)));
  } catch (error) {
    if (!(error instanceof MalformedError)) throw error;
    return decode(subscription, metadata, 0); // Some clients name a later version, and leave out its fields.
  }
}

/** `version` is that of the member's subscription. */
export function encodeAssignment(topics: PartitionsByName, version = 0): Uint8Array {
  return encode(assignment, { version: knownVersion(version), topics, userData: null });
}

/** Throws `MalformedError`. A member that its leader has left out has no bytes at all. */
export function decodeAssignment(encoded: Uint8Array): Assignment {
  return encoded.length === 0 ? assignment.zero : decode(assignment, encoded);
}

function knownVersion(version: number): number {
  return Math.max(0, Math.min(version, LATEST_VERSION));
}
