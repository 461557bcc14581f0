/** The values that flags of `produce` and `consume` take. They are apart from the code that those commands load lazily. */

export const ACKS = ["all", "-1", "1", "0"] as const;
/** In the order of their numbers in a batch. */
export const CODECS = ["none", "gzip", "snappy", "lz4", "zstd"] as const;

export const FIELDS = ["topic", "timestamp", "partition", "offset", "headers", "key", "value"] as const;
export const ISOLATION_LEVELS = ["read_committed", "read_uncommitted"] as const;
