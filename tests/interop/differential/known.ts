/**
 * Every way in which the replies may differ, under the row of the manual's table of differences that gives the reason.
 * A line reads `API versions, case: field: Kafka's value / Rivulet's value`.
 */
export const KNOWN = {
  "Record timestamps": `
    DescribeConfigs 4, every key: configs[message.timestamp.after.max.ms].value: 3600000 / 9223372036854775807
    Produce 3-13, a time far ahead: errorCode: InvalidTimestamp / None
    Produce 8-13, a time far ahead: recordErrors[]: present / absent
  `,
  "Segment size": `
    DescribeConfigs 4, every key: configs[segment.bytes].value: 1073741824 / 67108864
  `,
  "Auto-creation": `
    Metadata 0-13, creating: errorCode: UnknownTopicOrPartition / None
  `,
  "Batches with trailing bytes, wrong offset deltas or a LogAppendTime flag": `
    Produce 3-13, a LogAppendTime flag: errorCode: None / InvalidTimestamp
    Produce 3-13, trailing bytes: errorCode: None / InvalidRecord
    Produce 3-13, a wrong offset delta: errorCode: None / InvalidRecord
    Produce 5-13, a LogAppendTime flag: logStartOffset: 0 / -1
    Produce 5-13, trailing bytes: logStartOffset: 0 / -1
  `,
  "A first sequence above 0 in a partition that never held a record": `
    Produce 3-13, a first sequence above 0: partitionResponses[1].baseOffset: 0 / -1
    Produce 3-13, a first sequence above 0: partitionResponses[1].errorCode: None / OutOfOrderSequenceNumber
  `,
  "The append time of a repeated batch": `
    Produce 3-13, a repeat: partitionResponses[0].logAppendTimeMs: 1000 / -1
  `,
  "Fetch as a replica": `
    Fetch 4-18, as a replica: errorCode: NotLeaderOrFollower / ClusterAuthorizationFailed
  `,
  "APIs between brokers, and features": `
    ApiVersions 5, the newest versions: apiKeys[24].maxVersion: 5 / 3
    ApiVersions 5, the newest versions: features[eligible.leader.replicas.version]: present / absent
    ApiVersions 5, the newest versions: features[metadata.version]: present / absent
    ApiVersions 5, the newest versions: features[share.version].maxVersionLevel: 2 / 1
    ApiVersions 5, the newest versions: features[share.version].minVersionLevel: 2 / 1
    ApiVersions 5, the newest versions: features[streams.version]: present / absent
  `,
  "Mistakes that Kafka answers with UNKNOWN_SERVER_ERROR": `
    CreateAcls 0-3, any resource type: results[].errorCode: UnknownServerError / InvalidRequest
    CreateAcls 0-3, any operation: results[].errorCode: UnknownServerError / InvalidRequest
    IncrementalAlterConfigs 0-1, an unknown operation: responses[topic].errorCode: UnknownServerError / InvalidRequest
    Produce 3-13, an unknown codec: errorCode: UnknownServerError / UnsupportedCompressionType
    Produce 3-13, records that are not gzip: errorCode: UnknownServerError / InvalidRecord
    Produce 5-13, records that are not gzip: logStartOffset: 0 / -1
    Produce 7-13, an unknown codec: logStartOffset: 0 / -1
    ShareAcknowledge 1-2, an unknown topic: errorCode: UnknownServerError / None
    ShareAcknowledge 1-2, an unknown topic: responses[id2]: absent / present with UnknownTopicId
    ShareAcknowledge 2, an unknown topic: acquisitionLockTimeoutMs: 0 / 30000
    ShareFetch 1-2, an unknown topic: acquisitionLockTimeoutMs: 0 / 30000
    ShareFetch 1-2, an unknown topic: errorCode: UnknownServerError / None
    ShareFetch 1-2, an unknown topic: responses[id2]: absent / present with UnknownTopicId
  `,
  "Produce 0 to 2, and SaslAuthenticate without a handshake": `
    Produce 0-2, a batch: reply: closed / present with UnsupportedVersion
    SaslAuthenticate 0-2, without a handshake: reply: closed / present with IllegalSaslState
  `,
  "An item that a request names twice": `
    DeleteAcls 0-3, by two filters that overlap: matchingAcls[group]: present / absent
    DescribeGroups 0-6, a group twice: groups[empty']: present / absent
    OffsetFetch 1-10, a partition twice: partitions[0']: present / absent
  `,
  "Internal topics": `
    AlterConfigs 0-2, an internal topic: responses[__consumer_offsets].errorCode: None / InvalidTopicException
    CreatePartitions 0-3, an internal topic: results[__consumer_offsets].errorCode: None / InvalidTopicException
    CreateTopics 0-7, the name "__cluster_metadata": topics[__cluster_metadata].errorCode: InvalidRequest / InvalidTopicException
    IncrementalAlterConfigs 0-1, an internal topic: responses[__consumer_offsets].errorCode: None / InvalidTopicException
  `,
  "An empty assignment in CreatePartitions": `
    CreatePartitions 0-3, an empty assignment: results[topic].errorCode: InvalidReplicaAssignment / None
  `,
  "A topic's configs in DescribeConfigs": `
    DescribeConfigs 1-4, synonyms: configs[retention.ms].synonyms.1: absent / present
    DescribeConfigs 4, every key: configs[flush.ms].value: 9223372036854775807 / 5000
    DescribeConfigs 4, every key: configs[follower.replication.throttled.replicas]: present / absent
    DescribeConfigs 4, every key: configs[leader.replication.throttled.replicas]: present / absent
    DescribeConfigs 4, every key: configs[min.insync.replicas].configSource: 3 / 5
    DescribeConfigs 4, every key: configs[write.caching]: absent / present
  `,
  "Unknown broker configs": `
    AlterConfigs 0-2, a broker's unknown key: responses[1].errorCode: None / InvalidRequest
    IncrementalAlterConfigs 0-1, a broker's unknown key: responses[1].errorCode: None / InvalidRequest
  `,
  "A consumer whose group is gone": `
    ConsumerGroupHeartbeat 0-1, an unknown group: errorCode: GroupIdNotFound / UnknownMemberId
    ConsumerGroupHeartbeat 0-1, leaving an unknown group: errorCode: GroupIdNotFound / UnknownMemberId
    ShareGroupHeartbeat 1, an unknown group: errorCode: GroupIdNotFound / UnknownMemberId
  `,
  "A consumer that waits for a partition": `
    ConsumerGroupHeartbeat 0-1, the second of two: heartbeatIntervalMs: 5000 / 100
  `,
  "DescribeQuorum": `
    DescribeQuorum 2, the quorum: listeners[CONTROLLER]: present / absent
    DescribeQuorum 2, the quorum: listeners[PLAINTEXT]: absent / present
    DescribeQuorum 2, the quorum: currentVoters[].replicaDirectoryId: AAAAAAAAAAAAAAAAAAAAAA / id1
  `,
  "An unknown SCRAM user": `
    SaslAuthenticate 0-2, an unknown SCRAM user: errorCode: SaslAuthenticationFailed / None
  `,
  "Changing both of a user's SCRAM mechanisms": `
    AlterUserScramCredentials 0, both mechanisms at once: results[user].errorCode: DuplicateResource / None
  `,
  "Credentials and ACLs that could never work": `
    AlterUserScramCredentials 0, a short password hash: results[user].errorCode: None / UnacceptableCredential
    AlterUserScramCredentials 0, a colon in the name: results[a:b].errorCode: None / UnacceptableCredential
    CreateAcls 0-3, a host name: results[].errorCode: None / InvalidRequest
  `,
  "DescribeUserScramCredentials without permission": `
    DescribeUserScramCredentials 0, a user, without permission: results[]: present with ClusterAuthorizationFailed / absent
    DescribeUserScramCredentials 0, a user, without permission: results[user]: absent / present with ClusterAuthorizationFailed
  `,
};
