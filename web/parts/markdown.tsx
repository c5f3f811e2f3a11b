// Renders a model's text, which is untrusted. There are three defences: raw HTML isn't parsed, the result is reduced to
// a few tags, and the page's Content-Security-Policy lets nothing run or load.
import DOMPurify from 'dompurify';
import { Marked } from 'marked';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { escapeMarkup } from '../../src/util/prompt-tags.ts';

/** Parsing can take quadratic time, so longer text is shown as it is. */
const MAX_CHARS = 60_000;

const marked = new Marked({
  breaks: true,
  tokenizer: { html: () => undefined, tag: () => undefined },
  renderer: {
    image: ({ href, text }) => `<a href="${escapeMarkup(href)}">Image: ${escapeMarkup(text || href)}</a>`,
    checkbox: ({ checked }) => (checked ? '☑ ' : '☐ '),
  },
});

const RULES = {
  ALLOWED_TAGS:
    'a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul'.split(' '),
  ALLOWED_ATTR: ['href', 'start', 'align'],
  ADD_URI_SAFE_ATTR: ['start', 'align'],
  ALLOWED_URI_REGEXP: /^(https?|mailto):/i,
  RETURN_DOM_FRAGMENT: true as const,
};

function nodesOf(text: string): Node | string {
  if (text.length > MAX_CHARS) return verbatim(text);
  try {
    const nodes = DOMPurify.sanitize(marked.parse(text, { async: false }), RULES);
    if (!nodes) return verbatim(text);
    for (const link of nodes.querySelectorAll('a')) {
      Object.assign(link, { target: '_blank', rel: 'noopener noreferrer', title: link.href });
    }
    return nodes;
  } catch {
    // The text is nested so deeply that the parser overflowed the stack.
    return verbatim(text);
  }
}

const verbatim = (text: string): Node => Object.assign(document.createElement('pre'), { textContent: text });

export function Markdown({ text }: { text: string }) {
  const element = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => element.current?.replaceChildren(nodesOf(text)), [text]);
  return <div class="prose" ref={element} />;
}

/** One line of plain text, with the parts in backticks shown as code. */
export function Inline({ text }: { text: string }) {
  return <>{text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? <code key={at}>{piece}</code> : piece))}</>;
}
