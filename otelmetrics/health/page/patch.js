// The page is drawn anew off screen, and then patched in place. The elements on screen
// therefore stay, and with them the focus, the selection and the pointer's place.

const byId = id => document.getElementById(id);

// Names come from users. They reach the page only as text nodes and as attributes' values.
function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

const shape = (tag, attributes) => withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);

// keyed gives a node an identity among its siblings. Those without a key are matched by their order.
const keyed = (key, node) => withAttributes(node, { "data-key": key });

function identities(nodes) {
  const seen = new Map();
  return nodes.map(node => {
    const kind = node.nodeName + " " + (node.dataset?.key ?? "");
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return seen.get(kind) + " " + kind;
  });
}

let selected = null; // the range that the reader has selected, as of the last call of patch
const isSelected = node => selected?.intersectsNode(node);

// patch makes the children of parent like the wanted nodes.
function patch(parent, wanted) {
  selected = getSelection().isCollapsed ? null : getSelection().getRangeAt(0);
  patchChildren(parent, wanted.filter(Boolean));
}

function patchChildren(parent, wanted) {
  const present = [...parent.childNodes], unused = new Map(identities(present).map((id, i) => [id, present[i]]));
  const patched = identities(wanted).map((id, i) => {
    const node = unused.get(id);
    unused.delete(id);
    return node ? patchNode(node, wanted[i]) : wanted[i];
  });
  // Selected nodes stay, and stay together, even if they are no longer wanted.
  const held = present.filter(isSelected), nodes = patched.filter(node => !held.includes(node));
  const place = patched.findIndex(node => held.includes(node));
  nodes.splice(place < 0 ? present.indexOf(held[0]) : place, 0, ...held);
  unused.forEach(node => held.includes(node) || node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    // Moving a node would cost it the focus or the selection, so the others move around it.
    const stays = node === next || node.parentNode === parent && (node.contains(document.activeElement) || held.includes(node));
    if (stays) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patchNode(node, wanted) {
  const isText = node.nodeType === Node.TEXT_NODE;
  // What is selected is about to be copied, so it stands still. An element around all of it may change elsewhere.
  if (isSelected(node) && (isText || !node.contains(selected.commonAncestorContainer))) return node;
  if (isText) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return node;
  }
  for (const name of node.getAttributeNames()) if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  node.model = wanted.model;
  patchChildren(node, [...wanted.childNodes]);
  return node;
}

