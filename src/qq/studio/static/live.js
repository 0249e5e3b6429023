// Keeps the page current. The server renders everything; this only swaps in what has changed.
"use strict";

const PAUSE_MS = 1000;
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

// Swapping would throw away a half-written answer, or text that is being copied.
function inUse(region) {
  const selection = getSelection();
  const draft = region.querySelector("textarea");
  return draft?.value || (!selection.isCollapsed && selection.containsNode(region, true));
}

function swap(region, markup) {
  const controls = () => [...region.querySelectorAll("a, button, summary, textarea")];
  const identity = (control) => control.getAttribute("href") ?? control.textContent;
  const focused = controls().includes(document.activeElement) && identity(document.activeElement);
  const opened = [...region.querySelectorAll("details[open][id]")].map((details) => details.id);
  region.innerHTML = markup;
  rendered.set(region.id, markup);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  controls().find((control) => identity(control) === focused)?.focus({ preventScroll: true });
}

async function updateRegions() {
  const page = new DOMParser().parseFromString(await get(source + location.search), "text/html");
  document.title = page.title;
  for (const region of regions) {
    const markup = page.getElementById(region.id).innerHTML;
    if (markup !== rendered.get(region.id) && !inUse(region)) swap(region, markup);
  }
}

async function followTranscript() {
  const from = transcript.lastElementChild?.id.slice(1) ?? transcript.dataset.from;
  const markup = (await get(`${transcript.dataset.follow}?from=${from}`)).trim();
  const atEnd = scrollY > 0 && innerHeight + scrollY >= document.body.scrollHeight - 80;
  transcript.insertAdjacentHTML("beforeend", markup);
  if (markup && atEnd) scrollTo(0, document.body.scrollHeight);
}

async function tick() {
  const offline = document.getElementById("offline");
  try {
    if (!document.hidden) {
      await updateRegions();
      if (transcript) await followTranscript();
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

// A second click would be refused, and its refusal would hide the first one's success.
addEventListener("submit", (event) => {
  if (event.target.method === "post") event.target.querySelector("button").disabled = true;
});
