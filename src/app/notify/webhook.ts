// Posts a notification to a webhook, with retries. No error names more of the URL than its host: the rest is a secret.

import { unescape as percentDecode } from 'node:querystring';
import { setTimeout as sleep } from 'node:timers/promises';
import { BelayError, codeOf } from '../../core/errors.ts';
import type { Notification } from '../../core/ports/notifier.ts';
import { connectionAdvice, proxiedFetch } from '../../system/network.ts';
import { timeoutSignal } from '../../system/suspension.ts';
import { escapeMarkup, summaryOf } from './summary.ts';

const RETRY_WAITS_MS = [500, 1500, 4000];
const ATTEMPT_MS = 8000;
const SLACK_PATH = /^\/services\/T\w+\/B\w+\/\w+$/;

interface FailedAttempt {
  problem: string;
  isTemporary: boolean;
  retryAfterMs?: number;
}

export async function postNotification(
  url: URL,
  notification: Notification,
  signal: AbortSignal,
  timeLimitMs: number,
): Promise<void> {
  const body = JSON.stringify(SLACK_PATH.test(url.pathname) ? forSlack(notification) : notification);
  const endsAt = performance.now() + timeLimitMs;
  const leftMs = (): number => Math.max(0, Math.floor(endsAt - performance.now()));
  for (let retries = 0; ; retries++) {
    const failed = await post(url, body, signal, Math.min(ATTEMPT_MS, leftMs()));
    if (!failed) return;
    const waitMs = Math.max(RETRY_WAITS_MS[retries] ?? Infinity, failed.retryAfterMs ?? 0);
    if (!failed.isTemporary || waitMs >= leftMs()) throw new Error(failed.problem);
    await sleep(waitMs, undefined, { signal });
  }
}

async function post(url: URL, body: string, stop: AbortSignal, timeoutMs: number): Promise<FailedAttempt | undefined> {
  const headers: Record<string, string> = { 'content-type': 'application/json' };
  // `fetch` refuses a URL with a password in it, and quotes it in the error.
  const address = Object.assign(new URL(url), { username: '', password: '' });
  if (address.href !== url.href) {
    const credentials = percentDecode(`${url.username}:${url.password}`);
    headers.authorization = `Basic ${Buffer.from(credentials).toString('base64')}`;
  }
  const timeout = timeoutSignal(timeoutMs);
  try {
    // Following a redirect would turn the POST into a GET, and lose the body.
    const signal = AbortSignal.any([stop, timeout]);
    const response = await proxiedFetch(address, { method: 'POST', headers, body, redirect: 'manual', signal });
    await response.body?.cancel();
    const { ok, status } = response;
    if (ok) return undefined;
    const problem = `it answered ${status}${status < 400 ? ', a redirect. Give the final URL' : ''}.`;
    const retryAfterMs = Number(response.headers.get('retry-after')) * 1000 || undefined;
    return { problem, isTemporary: status >= 500 || status === 408 || status === 429, retryAfterMs };
  } catch (error) {
    if (error instanceof BelayError) throw error;
    if (timeout.aborted) return { problem: "it didn't answer in time.", isTemporary: true };
    const [code, advice] = [codeOf((error as Error).cause), connectionAdvice(error)];
    return {
      problem: `the connection failed${code ? ` (${code})` : ''}. ${advice ?? ''}`.trim(),
      isTemporary: !advice,
    };
  }
}

/** Slack refuses an empty `text`, and would obey a `<!channel>` that the model wrote in it. */
function forSlack(notification: Notification): object {
  const { title, body } = summaryOf(notification);
  return { ...notification, text: escapeMarkup(`${title}\n${body}`), mrkdwn: false, unfurl_links: false };
}
