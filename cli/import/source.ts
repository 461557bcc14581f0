/** The connection to the cluster that is copied. It never gets this site's passwords. */
import { StartupError } from "../../host/mod.ts";
import type { ClientOptions } from "../../protocol/client/options.ts";
import { DiagnosedError, diagnosisOf } from "../../protocol/client/refusals.ts";
import { ErrorCode, KafkaError } from "../../protocol/errors.ts";
import { clientOptionsOf } from "../connect.ts";
import { readSecret } from "../environment.ts";

export interface SourceOptions {
  readonly from: string;
  readonly fromUser?: string;
  readonly fromTls?: boolean;
  readonly fromCaFile?: string;
  readonly fromConfig?: string;
}

const SETTING_NAMES: ClientOptions["settingNames"] = {
  address: "--from",
  tls: "--from-tls",
  plain: "without --from-tls, --from-ca-file and SSL in --from-config",
  ca: "--from-ca-file",
  login: "--from-user with RIVULET_FROM_PASSWORD, or --from-config",
};

const REMEDIES: Partial<Record<ErrorCode, string>> = {
  [ErrorCode.UnknownTopicOrPartition]: "check its name",
  [ErrorCode.TopicAuthorizationFailed]: "grant Read and DescribeConfigs on it there",
  [ErrorCode.GroupAuthorizationFailed]: "grant Describe on it there",
};

export async function sourceOptionsOf(options: SourceOptions): Promise<ClientOptions> {
  const { from, fromUser: user, fromTls: tls, fromCaFile: caFile, fromConfig: commandConfig } = options;
  const findLogin = async () => {
    if (user === undefined) return undefined;
    const password = await readSecret("RIVULET_FROM_PASSWORD");
    if (password) return { name: user, password };
    throw new StartupError("--from-user: Cannot log in without a password; set RIVULET_FROM_PASSWORD");
  };
  const connection = { bootstrapServer: from, user, tls, caFile, commandConfig };
  return { ...await clientOptionsOf(connection, findLogin), settingNames: SETTING_NAMES };
}

/** Makes a refusal say that it is the source's, since the usual remedies are about this site. */
export function sourceError(error: KafkaError): KafkaError {
  const { problem, remedy, namesAction } = diagnosisOf(error);
  return new DiagnosedError(error.code, {
    problem: namesAction ? problem : `At the source: ${problem.replace(/\.$/, "")}`,
    remedy: remedy ?? REMEDIES[error.code] ?? "check the source, and run this again",
    namesAction,
  });
}

export function atSource<Result>(work: Promise<Result>): Promise<Result> {
  return work.catch((error) => {
    throw error instanceof KafkaError ? sourceError(error) : error;
  });
}
