/** The `authorizedOperations` bit sets. Without ACLs, a client may do all that a resource supports. */
enum Operation {
  Read = 3,
  Write,
  Create,
  Delete,
  Alter,
  Describe,
  ClusterAction,
  DescribeConfigs,
  AlterConfigs,
  IdempotentWrite,
}

const { Read, Write, Create, Delete, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite } =
  Operation;

export const ALL_TOPIC_OPERATIONS = bits(Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs);
export const ALL_GROUP_OPERATIONS = bits(Read, Delete, Describe, DescribeConfigs, AlterConfigs);
export const ALL_CLUSTER_OPERATIONS = bits(
  Create,
  Alter,
  Describe,
  ClusterAction,
  DescribeConfigs,
  AlterConfigs,
  IdempotentWrite,
);

function bits(...operations: Operation[]): number {
  return operations.reduce((set, operation) => set | 1 << operation, 0);
}
