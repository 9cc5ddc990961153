// Builds the page from nodes, never from markup, so that names and records stay text.

const SVG_TAGS = ["svg", "polyline"];
const EVENTS = ["onclick", "oninput", "onsubmit"];

// The first argument is a tag with its classes, as in "p.quiet". Attributes may follow it.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const { class: more, ...attributes } =
    children[0]?.constructor === Object ? children.shift() : {};
  if (more) classes.push(more);
  if (classes.length) attributes.class = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (EVENTS.includes(name)) made[name] = value;
    else if (isShown(value)) setAttribute(made, name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity).filter(isShown)) made.append(child);
  return made;
}

const isShown = (value) => value !== false && value !== null && value !== undefined;

function setAttribute(element, name, value) {
  // The page's security policy allows styles only through this property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

// Changes only what differs, so that the focus, a selection, typed text and scrolling all stay.
export function update(container, ...children) {
  const focused = document.activeElement;
  updateChildren(container, h("div", ...children));
  if (focused !== document.activeElement && focused.isConnected)
    focused.focus({ preventScroll: true });
}

const identity = (node) =>
  `${node.nodeName} ${node.dataset?.key ?? node.id ?? ""} ${node.classList?.[0]}`;

function updateChildren(shown, wanted) {
  const unused = Map.groupBy(shown.childNodes, identity);
  const children = [...wanted.childNodes].map((child) => {
    const existing = unused.get(identity(child))?.shift();
    if (existing) updateNode(existing, child);
    return existing ?? child;
  });
  for (const nodes of unused.values()) nodes.forEach((node) => node.remove());
  let next = shown.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else shown.insertBefore(child, next);
  }
}

function updateNode(shown, wanted) {
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    // It is the user who opens and closes a <details>.
    if (name !== "open" && !wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) setAttribute(shown, name, value);
  }
  for (const name of EVENTS) shown[name] = wanted[name];
  updateChildren(shown, wanted);
}
