// Trades the token for the service's cookie. The page keeps only the fact that it did, never the token.

import { request } from "./api.js";
import { byId, reportingTo } from "./dom.js";

const SIGNED_IN = "streamvem-signed-in";
const WRONG_TOKEN = "That is not this service's token. Copy it again from where the service was started.";

export function showSignIn(needed) {
  byId("sign-in").hidden = !needed;
  byId("console").hidden = needed;
  byId("sign-out").hidden = needed || !document.cookie.includes(SIGNED_IN);
  if (needed) byId("token").focus();
}

/** Calls `changed` after signing in or out. */
export function watchSession(changed) {
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    reportingTo(byId("sign-in-error"), async () => {
      await signIn(byId("token").value.trim());
      byId("token").value = "";
      changed();
    });
  });
  byId("sign-out").addEventListener("click", () =>
    reportingTo(byId("sign-out-error"), async () => {
      await request("v1/session", { method: "DELETE" });
      document.cookie = `${SIGNED_IN}=; Max-Age=0`;
      changed();
    }),
  );
}

async function signIn(token) {
  // Anything else cannot go in a header, and so is no token.
  if (!/^[!-~]+$/.test(token)) throw new Error(WRONG_TOKEN);
  await request("v1/session", { method: "POST", headers: { Authorization: `Bearer ${token}` } }).catch((error) => {
    throw error.status === 401 ? new Error(WRONG_TOKEN) : error;
  });
  // Scripts cannot see the real cookie. This one lasts as long, and says to offer signing out.
  document.cookie = `${SIGNED_IN}=1; SameSite=Strict`;
}
