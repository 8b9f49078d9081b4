// Corrections on a grid that is not confirmed yet. The tab keeps them through a reload.

const drafts = new Map(JSON.parse(sessionStorage.getItem(location.pathname)) ?? []);

export const draftOf = (id) => drafts.get(id);

/** Takes pairs of an image's id and its answer. An undefined answer drops the draft. */
export function setDrafts(pairs) {
  for (const [id, word] of pairs) word === undefined ? drafts.delete(id) : drafts.set(id, word);
  sessionStorage.setItem(location.pathname, JSON.stringify([...drafts]));
}

export function renameDrafts(olds, name) {
  setDrafts([...drafts].filter(([, word]) => olds.includes(word)).map(([id]) => [id, name]));
}
