// Keeps the page current. The server renders everything; this only brings in what has changed.
"use strict";

const PAUSE_MS = 1000;
const OWN_ATTRIBUTES = ["open", "disabled"]; // what the operator has done, not the server
const regions = [...document.querySelectorAll("[data-live]")];
const rendered = new Map(regions.map((region) => [region.id, region.innerHTML]));
const transcript = document.querySelector("[data-follow]");
// After a refused form the address is the form's, so a page may name its own.
const source = document.querySelector("[data-source]")?.dataset.source ?? location.pathname;

async function get(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

// Changes only the nodes that differ, so a selection and the keyboard's place survive.
function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (OWN_ATTRIBUTES.includes(name) || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  let next = node.firstChild;
  for (const child of [...fresh.childNodes]) {
    const kept = counterpart(child, next);
    if (!kept) {
      node.insertBefore(child, next);
      continue;
    }
    while (next !== kept) next = removed(next);
    next = kept.nextSibling;
    morph(kept, child);
  }
  while (next) next = removed(next);
}

// Only a node with an id is looked for further on. Moving one would lose its selection.
function counterpart(child, first) {
  for (let old = first; old; old = child.id ? old.nextSibling : null) {
    if (old.nodeName === child.nodeName && old.id === child.id) return old;
  }
  return null;
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

async function updateRegions() {
  const page = new DOMParser().parseFromString(await get(source + location.search), "text/html");
  document.title = page.title;
  for (const region of regions) {
    const fresh = page.getElementById(region.id);
    const markup = fresh.innerHTML;
    // A draft stays beside the question that it was begun for.
    if (markup === rendered.get(region.id) || region.querySelector("textarea")?.value) continue;
    rendered.set(region.id, markup);
    morph(region, fresh);
  }
}

async function followTranscript() {
  const offsets = [...transcript.children].map((row) => Number(row.id.slice(1)));
  const from = Math.max(Number(transcript.dataset.from), ...offsets);
  const arrived = document.createElement("template");
  arrived.innerHTML = await get(`${transcript.dataset.follow}?from=${from}`);
  for (const row of [...arrived.content.children]) {
    const call = CSS.escape(row.dataset.answers ?? "");
    const command = call && [...transcript.querySelectorAll(`[data-call="${call}"]`)].at(-1);
    if (command) command.after(row);
    else transcript.append(row);
  }
}

async function tick() {
  const offline = document.getElementById("offline");
  try {
    if (!document.hidden) {
      const height = document.body.scrollHeight;
      const atEnd = innerHeight + scrollY >= height - 80;
      await updateRegions();
      if (transcript) await followTranscript();
      const grown = document.body.scrollHeight;
      if (transcript && atEnd && grown > height) scrollTo(0, grown);
      offline.hidden = true;
    }
  } catch {
    offline.hidden = false;
  }
  setTimeout(tick, PAUSE_MS);
}

if (regions.length) setTimeout(tick, PAUSE_MS);

document.querySelector(`.transcript li[id="${CSS.escape(location.hash.slice(1))}"] details`)
  ?.setAttribute("open", "");

addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, textarea")) {
    event.preventDefault();
    document.querySelector("[type=search]").select();
  }
});

addEventListener("click", async ({ target }) => {
  if (target.dataset.copy) {
    await navigator.clipboard.writeText(target.dataset.copy);
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  }
  const form = document.getElementById("comment");
  if (target.dataset.place && form) {
    form.elements.place.value = target.dataset.place;
    form.elements.commit.value = target.closest("[data-commit]").dataset.commit;
    form.elements.text.focus();
  }
});

// A second click would be refused, and its refusal would hide the first one's success.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  const button = event.target.querySelector("button");
  button.disabled = true;
  button.textContent = button.dataset.busy ?? button.textContent;
});
