// A notification in a few words, for the places that show it to a person.

import type { Notification } from '../../core/ports/notifier.ts';
import { oneLine } from '../../util/text.ts';

export interface Summary {
  title: string;
  /** Plain text, which may be the model's. */
  body: string;
}

const OUTCOME_WORDS = { paused: 'needs you', completed: 'is done', failed: 'failed' };

export function summaryOf({ session, outcome, message, text, next }: Notification): Summary {
  const said = oneLine((message ?? text).replace(/[\p{Cc}\p{Bidi_Control}]/gu, ' '), 300);
  return { title: `Belay: ${session} ${OUTCOME_WORDS[outcome]}`, body: [said, next].filter(Boolean).join('\n') };
}

/** For Slack and Linux desktops, which both read these three characters as markup. */
export function escapeMarkup(text: string): string {
  return text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
}
