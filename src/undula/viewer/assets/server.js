// Requests to Undula. Addresses are relative, so each carries the page's secret.

async function request(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw new Error("Undula is not answering. Edits made so far are saved; start Undula again.");
  }
  if (response.headers.get("Content-Type") !== "application/json") return response;
  const value = await response.json();
  if (!response.ok) throw new Error(value.error);
  return value;
}

/** Resolves to the JSON value, or to the response if it is anything else. */
export const get = (route, query = {}) => request(`${route}?${new URLSearchParams(query)}`);

export const post = (route, body = {}) =>
  request(route, { method: "POST", body: JSON.stringify(body) });

export function unpack(text, Type) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = letters.charCodeAt(index);
  return new Type(bytes.buffer);
}
