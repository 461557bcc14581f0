/** Logins, ACLs and TLS. */
import { authorizer, boolean, listOf, long, oneOf, path, pem, principals, secret } from "../value_types.ts";
import { type Definitions } from "./definition.ts";

const storeType = oneOf(["PEM", "JKS", "PKCS12"]);

export const SECURITY_SETTINGS = {
  "admin.password": {
    type: secret,
    default: null,
    isSecret: true,
    description: "Creates the super user admin at the first start, and makes every listener that does not name its " +
      "protocol demand a login. Give it as RIVULET_ADMIN_PASSWORD.",
  },
  "sasl.enabled.mechanisms": {
    type: listOf(oneOf(["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"], ["GSSAPI", "OAUTHBEARER"])),
    default: ["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"],
    isPerListener: true,
    description: "How clients may log in. Without TLS, PLAIN shows the password to the network.",
  },
  "connections.max.reauth.ms": {
    type: long(0),
    default: 0,
    isPerListener: true,
    description: "How long a login lasts before the client must repeat it. 0 means as long as its connection.",
  },
  "super.users": {
    type: principals,
    default: null,
    description: "Who else, besides User:admin, may do everything.",
  },
  "allow.everyone.if.no.acl.found": {
    type: boolean,
    default: false,
    description: "Whether a resource that no ACL covers is open to everyone who gets in.",
  },
  "authorizer.class.name": {
    type: authorizer,
    default: null,
    description: "Enforces ACLs even where no listener authenticates. Where one does, they always are.",
  },

  "ssl.keystore.location": {
    type: path,
    default: null,
    isPerListener: true,
    description: "A PEM file with the broker's key and certificate chain. It is read again when it changes.",
  },
  "ssl.keystore.type": {
    type: storeType,
    default: "PEM",
    isPerListener: true,
    description: "Only PEM is read. The others are refused with the command that converts them.",
  },
  "ssl.keystore.key": {
    type: pem,
    default: null,
    isSecret: true,
    isPerListener: true,
    description: "The broker's key, in place of ssl.keystore.location.",
  },
  "ssl.keystore.certificate.chain": {
    type: pem,
    default: null,
    isPerListener: true,
    description: "The certificates that go with ssl.keystore.key.",
  },
  "ssl.key.password": {
    type: secret,
    default: null,
    isSecret: true,
    isPerListener: true,
    description: "Opens an encrypted key. Give it as RIVULET_SSL_KEY_PASSWORD.",
  },
  "ssl.client.auth": {
    type: oneOf(["none", "requested", "required"]),
    default: "none",
    isPerListener: true,
    description: "Whether TLS clients are asked for a certificate, whose subject is then their name in ACLs.",
  },
  "ssl.truststore.location": {
    type: path,
    default: null,
    isPerListener: true,
    description: "A PEM file with the authorities that issue clients' certificates. It is read again when it changes.",
  },
  "ssl.truststore.type": {
    type: storeType,
    default: "PEM",
    isPerListener: true,
    description: "As ssl.keystore.type.",
  },
  "ssl.truststore.certificates": {
    type: pem,
    default: null,
    isPerListener: true,
    description: "Those authorities, in place of ssl.truststore.location.",
  },
} as const satisfies Definitions;
