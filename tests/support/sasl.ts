/** A client's side of SASL, written from the RFCs with none of the broker's code. */
import assert from "node:assert/strict";
import { createHash, createHmac, pbkdf2Sync } from "node:crypto";
import { alterUserScramCredentialsApi } from "../../protocol/messages/alter_user_scram_credentials.ts";
import { saslAuthenticateApi } from "../../protocol/messages/sasl_authenticate.ts";
import { saslHandshakeApi } from "../../protocol/messages/sasl_handshake.ts";
import { bytes, encode } from "../../protocol/schema.ts";
import { textOf, utf8 } from "./records.ts";

const DIGESTS = { "SCRAM-SHA-256": ["sha256", 32, 1], "SCRAM-SHA-512": ["sha512", 64, 2] };

/** Returns the refusal, if there is one. Under version 0 of the handshake that is only the closing of the connection. */
export async function tryLogIn(client, name, password, { mechanism = "PLAIN", version = 1 } = {}) {
  const handshake = await client.call(saslHandshakeApi, { mechanism }, version);
  if (handshake.errorCode) return handshake;
  const send = async (token) => {
    if (version === 1) return await client.call(saslAuthenticateApi, { authBytes: utf8(token) });
    client.sendBytes(encode(bytes, utf8(token)));
    const authBytes = await client.frames.read();
    return authBytes ? { authBytes } : { errorCode: "closed" };
  };
  if (mechanism === "PLAIN") {
    const response = await send(`\0${name}\0${password}`);
    return response.errorCode ? response : undefined;
  }

  const [digest, length] = DIGESTS[mechanism];
  const hmac = (key, text) => createHmac(digest, key).update(text).digest();
  const bare = `n=${name.replaceAll("=", "=3D").replaceAll(",", "=2C")},r=client-nonce`;
  const challenge = textOf((await send(`n,,${bare}`)).authBytes);
  const [, nonce, salt, iterations] = /^r=(client-nonce.+),s=(.+),i=(\d+)$/.exec(challenge);
  const salted = pbkdf2Sync(password, Uint8Array.fromBase64(salt), Number(iterations), length, digest);
  const transcript = `${bare},${challenge},c=biws,r=${nonce}`;
  const clientKey = hmac(salted, "Client Key");
  const signature = hmac(createHash(digest).update(clientKey).digest(), transcript);
  const response = await send(`c=biws,r=${nonce},p=${clientKey.map((byte, i) => byte ^ signature[i]).toBase64()}`);
  if (response.errorCode) return response;
  assert.equal(textOf(response.authBytes), `v=${hmac(hmac(salted, "Server Key"), transcript).toBase64()}`);
}

export async function logIn(client, ...rest) {
  assert.equal(await tryLogIn(client, ...rest), undefined);
  return client;
}

export async function setPassword(client, name, password, mechanisms = Object.keys(DIGESTS)) {
  const upsertions = mechanisms.map((mechanism) => {
    const [digest, length, code] = DIGESTS[mechanism];
    const salt = utf8(`salt of ${name}`);
    return {
      name,
      mechanism: code,
      iterations: 4096,
      salt,
      saltedPassword: pbkdf2Sync(password, salt, 4096, length, digest),
    };
  });
  return (await client.call(alterUserScramCredentialsApi, { upsertions })).results[0];
}

export async function removeUser(client, name) {
  const deletions = [1, 2].map((mechanism) => ({ name, mechanism }));
  return (await client.call(alterUserScramCredentialsApi, { deletions })).results[0];
}

export const basic = (name, password) => ({ authorization: `Basic ${utf8(`${name}:${password}`).toBase64()}` });
