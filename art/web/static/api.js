// Requests to the server. A failure is thrown as the API's error object, which has a `message`.

// The pages' base path changes at each server start. localStorage is scoped to this port, so an older tab can read it.
localStorage.setItem("art-home", new URL("..", import.meta.url).pathname);

const UNREACHABLE_ERROR = { message: "The server does not answer. Is 'art serve' still running?" };
const RESTARTED_ERROR = { message: "The server has restarted. Open its link in another tab, and try again." };

/** Parse JSON. An integer that a double cannot hold, such as an id in a table, keeps its digits as a string. */
function parseJson(text) {
  return JSON.parse(text, (_, value, { source } = {}) =>
    /^-?\d{16,}$/.test(source) && !Number.isSafeInteger(value) ? source : value,
  );
}

/** Send a GET request, or a POST request if `body` is given. A File is sent as it is, and anything else as JSON. */
async function sendRequest(path, body, signal) {
  const isFile = body instanceof File;
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  const options = body && { method: "POST", headers, body: isFile ? body : JSON.stringify(body) };
  const url = localStorage.getItem("art-home") + path.slice(1);
  const response = await fetch(url, { ...options, signal }).catch(() => Promise.reject(UNREACHABLE_ERROR));
  if (response.status === 401) throw RESTARTED_ERROR;
  if (!response.ok) {
    const { error } = await response.json().catch(() => ({ error: UNREACHABLE_ERROR }));
    throw error;
  }
  return response;
}

export async function requestJson(path, body, signal) {
  const response = await sendRequest(path, body, signal);
  return parseJson(await response.text());
}

/** Pass each server-sent event to `onEvent(name, data)`, and return the data of the final `result` event. */
export async function requestStream(path, body, signal, onEvent) {
  const response = await sendRequest(path, body, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  while (true) {
    const { value: chunk } = await reader.read().catch(() => ({}));
    if (chunk === undefined) throw UNREACHABLE_ERROR;
    const frames = (buffer + chunk).split("\n\n");
    buffer = frames.pop();
    for (const frame of frames) {
      const [, name, json] = frame.match(/^event: (\w+)\ndata: (.*)$/s);
      const data = parseJson(json);
      if (name === "error") throw data.error;
      if (name === "result") return data;
      onEvent(name, data);
    }
  }
}

export const fetchRunRecord = (id) => requestJson(`/run/record?${new URLSearchParams({ id })}`);
