// Formats times, usage and tasks for display.

import type { Usage } from '../src/core/usage.ts';

const COMPACT = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const CLOCK = new Intl.DateTimeFormat(undefined, {
  hour: '2-digit',
  minute: '2-digit',
  second: '2-digit',
  hour12: false,
});
const DAY = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

export const clock = (at: number): string => CLOCK.format(at);

export function ago(at: number): string {
  const minutes = Math.floor((Date.now() - at) / 60_000);
  if (minutes < 1) return 'just now';
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : DAY.format(at);
}

export function usageFacts({ inputTokens, outputTokens, cacheReadTokens, costUsd }: Usage): string[] {
  return [
    `${COMPACT.format(inputTokens)} in, ${COMPACT.format(outputTokens)} out`,
    `${Math.round((100 * cacheReadTokens) / (inputTokens || 1))}% cached`,
    costUsd === null ? 'cost unknown' : `≈ $${costUsd.toFixed(costUsd > 0 && costUsd < 0.1 ? 3 : 2)}`,
  ];
}

export const baseName = (path: string): string => path.split(/[\\/]/).findLast(Boolean) ?? path;

const ATTACHMENT = /\n\n<attachment name="([^"]*)">([\s\S]*?)(?:<\/attachment>|$)/g;

/** Separates a task from the text files that were attached inside it. */
export function splitAttachments(task: string): { text: string; files: { name: string; text: string }[] } {
  const unescaped = (name: string): string => name.replace(/&#(\d+);/g, (_, code) => String.fromCharCode(Number(code)));
  const files = [...task.matchAll(ATTACHMENT)].map(([, name = '', text = '']) => ({ name: unescaped(name), text }));
  return { text: task.replace(ATTACHMENT, ''), files };
}
