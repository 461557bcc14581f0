import {
  type Acl,
  CLUSTER_NAME,
  covers,
  type Operation,
  OPERATIONS,
  type ResourceType,
  WILDCARD,
} from "../../protocol/acl.ts";
import { ErrorCode, KafkaError, quote } from "../../protocol/errors.ts";

/** What a grant allows besides itself. A denial implies nothing. */
const IMPLIED: Partial<Record<Operation, Operation>> = {
  Read: "Describe",
  Write: "Describe",
  Delete: "Describe",
  Alter: "Describe",
  AlterConfigs: "DescribeConfigs",
};

const RESOURCES: Record<ResourceType, { noun: string; errorCode: ErrorCode; operations: readonly Operation[] }> = {
  topic: {
    noun: "topic",
    errorCode: ErrorCode.TopicAuthorizationFailed,
    operations: ["Read", "Write", "Create", "Delete", "Alter", "Describe", "DescribeConfigs", "AlterConfigs"],
  },
  group: {
    noun: "group",
    errorCode: ErrorCode.GroupAuthorizationFailed,
    operations: ["Read", "Delete", "Describe", "DescribeConfigs", "AlterConfigs"],
  },
  cluster: {
    noun: "cluster",
    errorCode: ErrorCode.ClusterAuthorizationFailed,
    operations: ["Create", "Alter", "Describe", "ClusterAction", "DescribeConfigs", "AlterConfigs", "IdempotentWrite"],
  },
  transactionalId: {
    noun: "transactional id",
    errorCode: ErrorCode.TransactionalIdAuthorizationFailed,
    operations: ["Write", "Describe"],
  },
};

export interface Policy {
  readonly acls: readonly Acl[];
  /** Whether a resource that no ACL covers is open to all. */
  readonly allowsUncovered: boolean;
  isUnrestricted(principal: string): boolean;
  onDenial(message: string): void;
}

/** What one principal, coming from one address, may do. It follows the ACLs as they change. */
export class Access {
  #all?: readonly Acl[];
  #own: readonly Acl[] = [];

  constructor(
    private readonly policy: Policy,
    readonly principal: string,
    readonly host: string,
    /** For a login that can be taken back while a request waits. */
    private readonly isValid = () => true,
  ) {}

  may(operation: Operation, type: ResourceType, name = CLUSTER_NAME): boolean {
    const { policy } = this;
    if (!this.isValid()) return false;
    if (policy.isUnrestricted(this.principal)) return true;
    const applies = (acl: Acl) => acl.resourceType === type && covers(acl, name);
    const verdicts = this.#concerning(operation).filter(applies);
    if (verdicts.length > 0) return verdicts.every(({ permission }) => permission === "allow");
    return policy.allowsUncovered && !policy.acls.some(applies);
  }

  /** Whether there is any resource of that type on which it may. */
  mayOnSome(operation: Operation, type: ResourceType): boolean {
    // No real name has a space, so these stand for the names that only a pattern covers.
    const samples = this.#concerning(operation).map((acl) =>
      acl.resourceName + (acl.patternType === "prefixed" ? " " : "")
    );
    return [" ", ...samples].some((name) => this.may(operation, type, name));
  }

  /** The refusal, which is logged, or undefined if it may. */
  denial(operation: Operation, type: ResourceType, name = CLUSTER_NAME): KafkaError | undefined {
    if (this.may(operation, type, name)) return undefined;
    const { noun, errorCode } = RESOURCES[type];
    const resource = type === "cluster" ? "the cluster" : `${noun} ${quote(name)}`;
    const message = `${quote(this.principal)} lacks the permission ${operation} on ${resource}`;
    this.policy.onDenial(`Refused a request from ${this.host}: ${message}`);
    return new KafkaError(errorCode, `${message}; grant it with rivulet acls`);
  }

  require(operation: Operation, type: ResourceType, name?: string): void {
    const denial = this.denial(operation, type, name);
    if (denial) throw denial;
  }

  /** Either the cluster's permission or the topic's will do. */
  requireCreating(topic: string): void {
    if (!this.may("Create", "cluster")) this.require("Create", "topic", topic);
  }

  /** As the bit set that Kafka's responses have. */
  operationsOn(type: ResourceType, name?: string): number {
    return RESOURCES[type].operations.filter((operation) => this.may(operation, type, name))
      .reduce((bits, operation) => bits | 1 << OPERATIONS[operation], 0);
  }

  #concerning(wanted: Operation): Acl[] {
    if (this.#all !== this.policy.acls) {
      this.#all = this.policy.acls;
      this.#own = this.#all.filter(({ principal, host }) =>
        (principal === this.principal || principal === `User:${WILDCARD}`) && (host === this.host || host === WILDCARD)
      );
    }
    return this.#own.filter(({ operation, permission }) =>
      operation === wanted || operation === "All" || (permission === "allow" && IMPLIED[operation] === wanted)
    );
  }
}
