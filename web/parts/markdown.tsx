// A model's text is hostile until shown otherwise. It has three fences: no raw HTML is parsed, the result is cut down
// to a few tags, and the page's policy lets nothing run or load.
import DOMPurify from 'dompurify';
import { Marked } from 'marked';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { escapeMarkup } from '../../src/util/prompt-tags.ts';

/** Parsing can take quadratic time, so longer text is shown as it is. */
const MOST_CHARS = 60_000;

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
  if (text.length > MOST_CHARS) return verbatim(text);
  try {
    const nodes = DOMPurify.sanitize(marked.parse(text, { async: false }), RULES);
    if (!nodes) return verbatim(text);
    for (const link of nodes.querySelectorAll('a')) {
      Object.assign(link, { target: '_blank', rel: 'noopener noreferrer', title: link.href });
    }
    return nodes;
  } catch {
    // Nested deeper than the stack.
    return verbatim(text);
  }
}

const verbatim = (text: string): Node => Object.assign(document.createElement('pre'), { textContent: text });

export function Markdown({ text }: { text: string }) {
  const element = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => element.current?.replaceChildren(nodesOf(text)), [text]);
  return <div class="prose" ref={element} />;
}
