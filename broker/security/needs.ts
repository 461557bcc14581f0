/** What a handler declares that its caller must have. No handler can be made without saying. */
import { invariant } from "../../host/invariant.ts";
import type { Operation, ResourceType } from "../../protocol/acl.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import type { Image, TopicRef } from "../metadata/image.ts";
import type { Access } from "./access.ts";

export type Permission = readonly [operation: Operation, type: ResourceType, name?: string];

export type Needs<Request, Response = object> =
  /** It is answered even before a login. */
  | "nothing"
  | "a login"
  | {
    /** Checked before the handler runs, and refused with the response's own error code. */
    whole?(request: Request): readonly Permission[];
    /** The rest of that refusal, where it is not the response's defaults. */
    refusal?(request: Request, error: { errorCode: ErrorCode; errorMessage: string }): Partial<Response>;
    /** For APIs in which each item succeeds or fails alone. The handler asks its `Permit` about every one. */
    readonly each?: Partial<Record<ResourceType, Operation>>;
  };

export const onCluster = (operation: Operation) => ({ whole: (): Permission[] => [[operation, "cluster"]] });

export const onGroup = (operation: Operation) => ({
  whole: ({ groupId }: { groupId: string }): Permission[] => [[operation, "group", groupId]],
});

/** Checks items against what their handler has declared. Ask before looking a name up, so as not to give away that it exists. */
export class Permit {
  constructor(readonly access: Access, private readonly declared: Partial<Record<ResourceType, Operation>> = {}) {}

  /** For leaving out of a list what was not asked for by name. */
  covers(type: ResourceType, name?: string): boolean {
    return this.access.may(this.#operationOn(type), type, name);
  }

  require(type: ResourceType, name?: string): void {
    this.access.require(this.#operationOn(type), type, name);
  }

  errorCode(type: ResourceType, name?: string): ErrorCode {
    return this.access.denial(this.#operationOn(type), type, name)?.code ?? ErrorCode.None;
  }

  /** An id that no topic has is left for the lookup to report. */
  requireTopic(image: Image, ref: TopicRef): void {
    if (!("id" in ref)) return this.require("topic", ref.name);
    const name = image.topicsById.get(ref.id)?.name;
    const errorCode = name !== undefined && this.errorCode("topic", name);
    // The usual message would tell a caller who has only the id what the topic is called.
    if (errorCode) {
      throw new KafkaError(
        errorCode,
        `You lack the permission ${this.#operationOn("topic")} on that topic; grant it with rivulet acls`,
      );
    }
  }

  #operationOn(type: ResourceType): Operation {
    const operation = this.declared[type];
    invariant(operation, "A handler checks a type of resource for which it has declared no operation");
    return operation;
  }
}
