import { expect, test } from 'vitest';
import { createBreaker } from '../../src/core/circuit-breaker.ts';

function tripped() {
  const end = { nowMs: 0, probes: 0, isBack: false };
  const breaker = createBreaker({
    now: () => end.nowMs,
    async probe() {
      end.probes++;
      if (!end.isBack) throw new Error('silence');
    },
  });
  breaker.trip('It is frozen.');
  const attempt = () =>
    breaker.admit().then(
      () => 'sent',
      (error: Error) => `${error.name}: ${error.message}`,
    );
  return { end, attempt };
}

const REFUSED = 'ToolError: This call was not sent. It is frozen.';

test('calls share one probe, fail at once until the next is due, and pass once one is answered', async () => {
  const { end, attempt } = tripped();
  expect(await Promise.all([attempt(), attempt()])).toEqual([REFUSED, REFUSED]);
  end.isBack = true;
  expect([await attempt(), end.probes]).toEqual([REFUSED, 1]);
  end.nowMs = 1000;
  expect([await attempt(), await attempt(), end.probes]).toEqual(['sent', 'sent', 2]);
});

test('calls in a row to an end that stays away cost two probes before it counts as unavailable', async () => {
  const { end, attempt } = tripped();
  for (let n = 0; n < 5; n++) expect(await attempt()).toBe(REFUSED);
  expect([await attempt(), end.probes]).toEqual(['Unavailable: It is frozen.', 2]);
});

test('three probes that fail make it unavailable, however few the calls', async () => {
  const { end, attempt } = tripped();
  const outcomes: string[] = [];
  for (; outcomes.length < 3; end.nowMs += 60_000) outcomes.push(await attempt());
  expect(outcomes).toEqual([REFUSED, REFUSED, 'Unavailable: It is frozen.']);
});
