// Builds the page from nodes, never from markup, so that names and records stay text.

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

export function button(label, onClick) {
  const made = element("button", "", label);
  made.addEventListener("click", onClick);
  return made;
}

const shown = new Map();

// Redraws only on a change, which spares the focus, a selection and a click in progress.
export function show(id, data, draw) {
  const text = JSON.stringify(data);
  if (shown.get(id) === text) return;
  shown.set(id, text);
  document.getElementById(id).replaceChildren(...[draw(data)].flat().filter(Boolean));
}

export const quiet = (text) => element("p", "quiet", text);
export const number = (value) => value.toLocaleString("en");
export const time = (milliseconds) => new Date(milliseconds).toLocaleTimeString("en-GB");
