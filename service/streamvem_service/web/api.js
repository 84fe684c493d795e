// Requests to the service. Paths are relative, so that a proxy may serve it under a prefix.

export class ServiceError extends Error {
  /** `status` is HTTP's, or 0 where nothing answered. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function request(path, options) {
  const response = await fetch(path, options).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new ServiceError("The service does not answer. Check that it is running, then try again.", 0);
  });
  if (!response.ok) throw new ServiceError(await reasonIn(response), response.status);
  return response;
}

export async function getJson(path, options) {
  return (await request(path, options)).json();
}

export function sendJson(method, path, body) {
  return getJson(path, { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
}

async function reasonIn(response) {
  const { detail } = await response.json().catch(() => ({}));
  if (!Array.isArray(detail)) return detail ?? `The service answered with HTTP status ${response.status}.`;
  return detail.map(({ loc, msg }) => (loc.length > 1 && !msg.includes(loc[1]) ? `${loc[1]}: ${msg}` : msg)).join(" ");
}
