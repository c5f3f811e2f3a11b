// Renders a model's text, which is untrusted. There are three defences: raw HTML isn't parsed, the result is reduced to
// a few tags, and the page's Content-Security-Policy lets nothing run or load.
import DOMPurify from 'dompurify';
import { Marked } from 'marked';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { escapeMarkup } from '../../src/util/prompt-tags.ts';

/** Parsing can take quadratic time, so longer text is shown as it is. */
const MAX_CHARS = 60_000;
const COPIED_MS = 2000;

const ALLOWED_LINK = /^(https?|mailto):/i;

/** A table drops the cells that its header has no column for, as after a `|` in code. */
function hasExtraCells(source: string): boolean {
  const rows = (source.split(/\n\s*\n/, 1)[0] ?? '').split('\n');
  const [columns = 0, ...cells] = rows.map(
    (row) =>
      row
        .trim()
        .replace(/\\\||^\||\|$/g, '')
        .split('|').length,
  );
  return cells.some((count) => count > columns);
}

const marked = new Marked({
  breaks: true,
  tokenizer: {
    html: () => undefined,
    tag: () => undefined,
    // A single tilde means a range or "about", so only two strike text out. False leaves those to the parser.
    del: (source) => (source.startsWith('~~') ? false : undefined),
    // Models write paths, globs and names without backticks. Markdown would swallow parts of them.
    emStrong: (source, _, before = '') =>
      /^_\w{1,64}__/.test(source) || (/[\w/.*]/.test(before) && source.startsWith('*')) ? undefined : false,
    escape: (source) => (/^\\[\\_.]/.test(source) ? undefined : false),
    def: (source) => (/^ *\[[^\]]+\]:\s*<?https?:/.test(source) ? false : undefined),
    table: (source) => (hasExtraCells(source) ? undefined : false),
  },
  renderer: {
    image: ({ href, text }) => `<a href="${escapeMarkup(href)}">Image: ${escapeMarkup(text || href)}</a>`,
    link({ href, text, tokens }) {
      if (ALLOWED_LINK.test(href)) return false;
      return this.parser.parseInline(tokens) + (href === text ? '' : ` (${escapeMarkup(href)})`);
    },
    checkbox: ({ checked }) => (checked ? '☑ ' : '☐ '),
  },
});

const RULES = {
  ALLOWED_TAGS:
    'a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul'.split(' '),
  ALLOWED_ATTR: ['href', 'start', 'align'],
  ADD_URI_SAFE_ATTR: ['start', 'align'],
  ALLOWED_URI_REGEXP: ALLOWED_LINK,
  RETURN_DOM_FRAGMENT: true as const,
};

function nodesOf(text: string): Node {
  if (text.length > MAX_CHARS) return verbatim(text);
  try {
    const nodes = DOMPurify.sanitize(marked.parse(text, { async: false }), RULES);
    if (!nodes) return verbatim(text);
    for (const link of nodes.querySelectorAll('a')) {
      Object.assign(link, { target: '_blank', rel: 'noopener noreferrer', title: link.href });
    }
    for (const block of nodes.querySelectorAll('pre')) {
      const frame = Object.assign(document.createElement('div'), { className: 'code-block' });
      block.replaceWith(frame);
      frame.append(block, Object.assign(document.createElement('button'), { type: 'button', textContent: 'Copy' }));
    }
    return nodes;
  } catch {
    // The text is nested so deeply that the parser overflowed the stack.
    return verbatim(text);
  }
}

function verbatim(text: string): Node {
  const nodes = document.createDocumentFragment();
  nodes.append(Object.assign(document.createElement('pre'), { textContent: text }));
  return nodes;
}

/** Gives `shown` the children of `fresh`, but keeps the nodes that it can, so that a selection outlasts streaming. */
function update(shown: Node, fresh: Node): void {
  const children = [...fresh.childNodes];
  for (const [at, child] of children.entries()) {
    const old = shown.childNodes[at];
    if (!old) shown.appendChild(child);
    else if (old.isEqualNode(child)) continue;
    else if (old instanceof Text && child instanceof Text) updateText(old, child.data);
    else if (old.cloneNode().isEqualNode(child.cloneNode())) update(old, child);
    else old.replaceWith(child);
  }
  while (shown.childNodes.length > children.length) shown.lastChild?.remove();
}

function updateText(node: Text, text: string): void {
  const { data } = node;
  let same = 0;
  while (same < text.length && data[same] === text[same]) same++;
  node.replaceData(same, data.length - same, text.slice(same));
}

async function copyCode({ target }: Event): Promise<void> {
  if (!(target instanceof HTMLButtonElement)) return;
  const code = target.previousSibling?.textContent?.replace(/\n$/, '') ?? '';
  target.textContent = await navigator.clipboard.writeText(code).then(
    () => 'Copied',
    () => 'Not allowed to copy',
  );
  setTimeout(() => target.replaceChildren('Copy'), COPIED_MS);
}

export function Markdown({ text }: { text: string }) {
  const element = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => element.current?.addEventListener('click', copyCode), []);
  useLayoutEffect(() => {
    if (element.current) update(element.current, nodesOf(text));
  }, [text]);
  return <div class="prose" ref={element} />;
}

/** One line of plain text, with the parts in backticks shown as code. */
export function Inline({ text }: { text: string }) {
  return <>{text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? <code key={at}>{piece}</code> : piece))}</>;
}
