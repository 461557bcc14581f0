import { errorFields, NO_ERROR } from "../../../protocol/errors.ts";
import { saslAuthenticateApi } from "../../../protocol/messages/sasl_authenticate.ts";
import { NO_BYTES } from "../../../protocol/schema.ts";
import { handler } from "../handler.ts";

export const saslAuthenticate = handler(saslAuthenticateApi, "nothing", ({ authBytes }, _, { session: { login } }) => {
  try {
    const token = login.answer(authBytes);
    return { ...NO_ERROR, authBytes: token, sessionLifetimeMs: login.lifetimeMs };
  } catch (error) {
    return { ...errorFields(error), authBytes: NO_BYTES };
  }
});
