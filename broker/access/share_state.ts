/** How any node reaches a share group's stored state, which the group's coordinator keeps. */
import { ErrorCode, isRefusal, isRetriable } from "../../protocol/errors.ts";
import * as is from "../base/shape.ts";
import { callNode } from "../cluster/call_node.ts";
import { Position } from "../coordinators/groups/http_readers.ts";
import { ShareState, StateRead, StateWrite } from "../coordinators/groups/share/state.ts";
import { check } from "../coordinators/groups/share/states.ts";
import { requireShareGroups } from "../metadata/image.ts";
import { type Method, method } from "../peers/link.ts";
import type { GroupAccess } from "./groups.ts";

const readMethod = method("readShareState", StateRead, ShareState);
const resetMethod = method(
  "resetShareGroup",
  is.object({ groupId: is.string, starts: is.array(Position) }),
  is.nothing,
);
const openMethod = method(
  "openShareGroup",
  is.object({ groupId: is.string, topicId: is.string }),
  is.object({ mark: is.string }),
);
const writeMethod = method("writeShareState", StateWrite, is.nothing);

export function serveShareStateToPeers({ peers, groups }: GroupAccess): void {
  const refuse = (errorCode: ErrorCode) => check(errorCode) as never;
  peers.handle(
    readMethod,
    (read) => groups.withShard(read.groupId, ({ managers }) => managers.share.states.read(read), refuse),
  );
  peers.handle(
    writeMethod,
    (write) => groups.withShard(write.groupId, ({ managers }) => managers.share.states.write(write), refuse),
  );
  peers.handle(
    openMethod,
    ({ groupId, topicId }) =>
      groups.withShard(
        groupId,
        async ({ managers }) => ({ mark: await managers.share.states.open(groupId, topicId) }),
        refuse,
      ),
  );
  peers.handle(
    resetMethod,
    ({ groupId, starts }) =>
      groups.withShard(groupId, ({ managers }) => managers.share.states.reset(groupId, starts), refuse),
  );
}

/** Begins a state epoch, which fences every earlier reader. Waits out a failover, and then throws a `KafkaError`. */
export function readShareState(node: GroupAccess, read: StateRead): Promise<ShareState> {
  return askCoordinator(node, readMethod, read);
}

/** Replaces the whole state, and resolves once that is committed. After a retriable error it may or may not be stored. */
export function writeShareState(node: GroupAccess, write: StateWrite): Promise<void> {
  return askCoordinator(node, writeMethod, write);
}

/** Moves the start offsets of a group that has no members, and forgets what it had acknowledged there. */
export function resetShareGroup(node: GroupAccess, groupId: string, starts: readonly Position[]): Promise<void> {
  return askCoordinator(node, resetMethod, { groupId, starts });
}

/** Makes the group if there is none. Gives a mark that differs after each reset or deletion. */
export async function openShareGroup(node: GroupAccess, groupId: string, topicId: string): Promise<string> {
  return (await askCoordinator(node, openMethod, { groupId, topicId })).mark;
}

function askCoordinator<Request extends { readonly groupId: string }, Response>(
  node: GroupAccess,
  method: Method<Request, Response>,
  request: Request,
): Promise<Response> {
  const { groups, router, metadata } = node;
  return router.retry(async () => {
    requireShareGroups(metadata.image);
    await groups.ensureTopic();
    return await callNode(node, groups.nodeOf(request.groupId), method, request);
  }, (error) => isRetriable(error) && !isRefusal(error, ErrorCode.FencedLeaderEpoch));
}
