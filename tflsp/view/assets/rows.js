// The elements that the bar, the list and the details are made of.
/* global withCommas */
/* exported byId, html, pagedRows, section, textRow, linkRow */
"use strict";

const FIRST_PAGE = 100;

const byId = (id) => document.getElementById(id);

// Strings among the children become text, never markup.
function html(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

// A name in pieces, so that a line ends after a scope and not within a word.
function breakable(name) {
  const pieces = document.createDocumentFragment();
  for (const piece of name.split(/(?<=\/)|(?=@)/)) pieces.append(piece, html("wbr"));
  return pieces;
}

// Rows for the first values, and a button for more. `rowAt` gives any value's row, making it if need be.
function pagedRows(values, toRow) {
  const rows = [];
  const more = html("button", "row more");
  const element = html("div", "", more);
  const nextCount = () => Math.min(values.length, 10 * rows.length);
  function showUpTo(count) {
    while (rows.length < count) {
      rows.push(toRow(values[rows.length], rows.length));
      more.before(rows.at(-1));
    }
    const [next, left] = [nextCount(), values.length].map((end) => withCommas(end - rows.length));
    more.textContent = next === left ? `Show the other ${left}` : `Show ${next} of the other ${left}`;
    if (rows.length === values.length) more.remove();
  }
  more.addEventListener("click", () => {
    const firstNew = rows.length;
    showUpTo(nextCount());
    rows[firstNew].focus();
  });
  showUpTo(Math.min(values.length, FIRST_PAGE));
  function rowAt(index) {
    showUpTo(index + 1);
    return rows[index];
  }
  return { element, rowAt };
}

function section(title, values, toRow) {
  return values?.length ? html("section", "", title && html("h3", "", title), pagedRows(values, toRow).element) : null;
}

function textRow(name, value, className = "") {
  return linkRow(null, name, value, className);
}

// A row that is a button, if it has an action.
function linkRow(action, name, value, className = "") {
  const cells = value === undefined ? [name] : [html("span", "name", breakable(name)), html("span", "value", value)];
  const element = html(action ? "button" : "div", `row ${className}`, ...cells);
  if (action) element.addEventListener("click", action);
  return element;
}
