// DOM helpers. Strings are always inserted as text nodes, never parsed as HTML.

import { messages } from "./i18n.js";

export const $ = (selector, root = document) => root.querySelector(selector);

const isPresent = (value) => value !== false && value !== null && value !== undefined;

export function setChildren(node, ...children) {
  const content = new DocumentFragment();
  for (const child of children.flat(Infinity)) if (isPresent(child)) content.append(child);
  node.replaceChildren(content);
  return node;
}

function initializeElement(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (isPresent(value)) node.setAttribute(name, value);
  }
  return setChildren(node, children);
}

/** Creates an element. An attribute whose value is a function is added as a listener for that event. */
export const html = (tag, attributes, ...children) =>
  initializeElement(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  initializeElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const renderNotice = (kind, title, ...rest) =>
  html("div", { class: `notice ${kind}` }, html("h2", {}, title), rest.map(toParagraph));

const toParagraph = (part) => (typeof part === "string" ? html("p", {}, part) : part);

export const renderButton = (text, click) => html("button", { type: "button", click }, text);

export const renderError = (error, retry) =>
  renderNotice("error", messages.failed, error.message, renderButton(messages.retry, retry));

export const renderSlowNotice = (retry) =>
  renderNotice("warning", messages.slow, messages.slowHint, renderButton(messages.retry, retry));

/** Appends an option for each of `names`, or moves the existing one to the end. Keeps the selection. */
export function addOptions(select, names) {
  const { value } = select;
  const existingOptions = new Map([...select.options].map((option) => [option.value, option]));
  select.append(...names.map((name) => existingOptions.get(name) ?? new Option(name, name)));
  select.value = value;
}

let toastTimer;

export function showToast(message) {
  const node = $("#toast");
  // Reopening moves the popover above any open dialog in the top layer.
  node.togglePopover(false);
  node.togglePopover(true);
  node.textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => node.togglePopover(false), 2000 + 40 * message.length);
}

export async function copyText(text, message) {
  // The Clipboard API needs a secure context and, in a frame, a permission from the parent.
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    isCopied = copyWithExecCommand(text);
  }
  showToast(isCopied ? message : messages.copyFailed);
}

function copyWithExecCommand(text) {
  const setClipboardData = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", setClipboardData);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", setClipboardData);
  return copied;
}

/** Wraps an event handler so that its errors are shown in a toast. */
export const withErrorHandling = (handler) => async (event) => {
  try {
    await handler(event);
  } catch (error) {
    showToast(error.message);
  }
};
