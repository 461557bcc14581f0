/** A login lasts as long as its connection and its user, so no client is asked to repeat it. */
import { errorFields, NO_ERROR } from "../../../protocol/errors.ts";
import { saslAuthenticateApi } from "../../../protocol/messages/sasl_authenticate.ts";
import { NO_BYTES } from "../../../protocol/schema.ts";
import { handler } from "../handler.ts";

export const saslAuthenticate = handler(saslAuthenticateApi, "nothing", ({ authBytes }, _, { session }) => {
  try {
    return { ...NO_ERROR, authBytes: session.login.answer(authBytes) };
  } catch (error) {
    return { ...errorFields(error), authBytes: NO_BYTES };
  }
});
