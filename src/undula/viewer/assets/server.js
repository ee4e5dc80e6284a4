// Requests to Undula. Addresses are relative, so each carries the page's secret.

async function answer(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw new Error("Undula is not answering. Edits made so far are saved; start `undula view` again.");
  }
  if (response.headers.get("Content-Type") !== "application/json") return response;
  const value = await response.json();
  if (!response.ok) throw new Error(value.error);
  return value;
}

/** Resolves to the JSON value, or to the response if it is anything else. */
export const get = (route, query = {}) => answer(`${route}?${new URLSearchParams(query)}`);

export const post = (route, body = {}) => answer(route, { method: "POST", body: JSON.stringify(body) });

export function unpack(text, Type) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Type(bytes.buffer);
}
