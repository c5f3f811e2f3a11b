// Editors render an agent's text as Markdown. These keep a path, a command or a tool's output from becoming markup.

import type { ToolCallContent } from '@agentclientprotocol/sdk';
import { escapeControls, oneLine } from '../../util/text.ts';

/** A run of backticks that `text` can't close. */
function backticksAround(text: string, fewest: number): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, { length }) => Math.max(most, length), 0);
  return '`'.repeat(Math.max(fewest, longest + 1));
}

export function codeBlock(text: string, language = ''): string {
  const fence = backticksAround(text, 3);
  return `${fence}${language}\n${text.trimEnd()}\n${fence}`;
}

export function codeSpan(text: string): string {
  const shown = oneLine(escapeControls(text), 1000);
  const fence = backticksAround(shown, 1);
  return fence.length > 1 ? `${fence} ${shown} ${fence}` : `${fence}${shown}${fence}`;
}

export function plainText(text: string): string {
  return text.replace(/[\\`*[\]<]|(?<!\w)_/g, '\\$&');
}

/** Markdown as part of a tool call's content. */
export function textContent(text: string): ToolCallContent {
  return { type: 'content', content: { type: 'text', text } };
}

/** Empty for text that is blank. */
export function codeContent(text: string, language = ''): ToolCallContent[] {
  return text.trim() ? [textContent(codeBlock(text, language))] : [];
}
