// Keeps the part #live of a page current, and the address equal to the filter.
'use strict';

const REFRESH_MS = 2000;
const FOCUSABLE = 'a[href], [tabindex]';
const form = document.querySelector('form');
let shown = document.getElementById('live').innerHTML;
let latestRequest = 0;
let timer;

// What identifies an element across two versions of the page.
const keyOf = (element) => element.getAttribute('href') ?? element.getAttribute('aria-label') ?? element.textContent;

function replace(live, next) {
  const focused = live.contains(document.activeElement) ? keyOf(document.activeElement) : null;
  const scrolled = new Map([...live.querySelectorAll('.scroll')].map((region) => [keyOf(region), region.scrollLeft]));
  live.replaceWith(next);
  for (const region of next.querySelectorAll('.scroll')) {
    region.scrollLeft = scrolled.get(keyOf(region)) ?? 0;
  }
  [...next.querySelectorAll(FOCUSABLE)].find((element) => keyOf(element) === focused)?.focus({preventScroll: true});
}

async function refresh() {
  const request = ++latestRequest;
  clearTimeout(timer);
  let trouble = '';
  try {
    const reply = await fetch(location.href);
    const next = new DOMParser().parseFromString(await reply.text(), 'text/html').getElementById('live');
    const live = document.getElementById('live');
    // Somebody who has selected a command is about to copy it.
    const selecting = !getSelection().isCollapsed && live.contains(getSelection().anchorNode);
    if (request === latestRequest && next.innerHTML !== shown && !selecting) {
      shown = next.innerHTML;
      replace(live, next);
    }
  } catch {
    trouble = 'This page is out of date: channeld ui does not answer. Start it again.';
  }
  if (request === latestRequest) {
    document.getElementById('connection').textContent = trouble;
    timer = setTimeout(() => document.hidden || refresh(), REFRESH_MS);
  }
}

function applyFilter(event) {
  event.preventDefault();
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ''));
  history.replaceState(null, '', query.size > 0 ? `/?${query}` : '/');
  refresh();
}

form?.addEventListener('input', applyFilter);
form?.addEventListener('submit', applyFilter);
document.addEventListener('keydown', (event) => {
  if (form && event.key === '/' && event.target !== form.q) {
    event.preventDefault();
    form.q.focus();
  }
});
document.addEventListener('visibilitychange', () => document.hidden || refresh());
timer = setTimeout(refresh, REFRESH_MS);
