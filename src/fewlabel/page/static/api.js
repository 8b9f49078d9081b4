// Talking to the command. Addresses are relative, so each one carries the token that the page's own does.

/** The command has stopped, or has been started again with another token. */
export class Gone extends Error {}

export async function call(name, given = {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(given) };
  const response = await fetch(`api/${name}`, request).catch(() => null);
  if (!response || response.status === 403) throw new Gone();
  if (response.ok) return response.json();
  if (response.status === 400) throw new Error((await response.json()).error);
  throw new Error("fewlabel met an unexpected error. The terminal has the details.");
}

/** Resolves to the number of new answers, once they are on disk. */
export async function save(name, answers) {
  try {
    return await call(name, { answers, submission: crypto.randomUUID() });
  } catch (error) {
    error.message = `Not saved. ${error.message}`;
    throw error;
  }
}

export const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

export const picture = (id, size) => `pictures/${id}/${size}`;
export const thumbnail = (id) => picture(id, devicePixelRatio > 1 ? "medium" : "small");
