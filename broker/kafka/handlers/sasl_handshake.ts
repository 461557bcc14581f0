import { saslHandshakeApi } from "../../../protocol/messages/sasl_handshake.ts";
import { handler } from "../handler.ts";

export const saslHandshake = handler(
  saslHandshakeApi,
  "nothing",
  ({ mechanism }, _, { version, session: { login } }) => ({
    errorCode: login.choose(mechanism, { hasBareTokens: version === 0 }),
    mechanisms: login.mechanisms,
  }),
);
