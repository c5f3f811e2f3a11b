// OpenAI's models at Azure or a gateway, and an organisation that has no reasoning summaries.
import { expect, test } from 'vitest';
import { cli } from '../support/cli.ts';
import { type Asked, chatStream, events, responsesFrames, startServer } from '../support/server.ts';

const USE_RESPONSES = {
  error: {
    message:
      "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
  },
};
const isResponses = ({ path }: Asked) => path.includes('/responses');
const run = (url: string, id = 'gpt-6.2-sol') => ['run', '--model', `openai/${id}`, '--base-url', url, 'Go.'];

test('a deployment of any name moves to Responses when told to, and stays there after a pause', async () => {
  const { url, requests } = await startServer((asked) => {
    if (!isResponses(asked)) return [400, USE_RESPONSES];
    return [200, events(...responsesFrames(JSON.stringify(asked.body.input).includes('call_1') ? '' : 'echo hi'))];
  });
  const t = cli();
  await t.run(
    ...run(`${url}/openai/v1?api-version=1`, 'our-deployment'),
    '--session',
    's',
    '--yes',
    '--max-steps',
    '1',
  );
  expect(await t.run('resume', 's', '--max-steps', '5')).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(requests.map(({ path }) => path)).toEqual(
    ['chat/completions', 'responses', 'responses'].map((route) => `/openai/v1/${route}?api-version=1`),
  );
  expect(requests[1].body.include).toContain('reasoning.encrypted_content');
  expect(JSON.stringify(requests[2].body.input)).toContain('sealed-thought');
  expect(requests[2].headers.authorization).toBeUndefined();
});

test('a gateway that has only one of the two APIs is spoken to in that one', async () => {
  const chat = await startServer((asked) => (isResponses(asked) ? undefined : [200, chatStream('Done.')]));
  const responses = await startServer((asked) =>
    isResponses(asked) ? [200, events(...responsesFrames())] : undefined,
  );
  for (const { url } of [chat, responses]) {
    expect(await cli().run(...run(`${url}/v1`))).toMatchObject({ code: 0, stdout: 'Done.\n' });
  }
  expect(chat.requests).toHaveLength(1);
});

test('where chat completions refuse and there are no Responses, the model works without thinking', async () => {
  const { url } = await startServer((asked) => {
    if (isResponses(asked)) return undefined;
    return asked.body.reasoning_effort === 'none' ? [200, chatStream('Done.')] : [400, USE_RESPONSES];
  });
  const job = await cli().run(...run(`${url}/v1`));
  expect([job.code, job.stdout]).toEqual([0, 'Done.\n']);
  expect(job.stderr).toContain('has no /responses, so gpt-6.2-sol goes on without thinking');
});

test('without summaries the model still thinks, and they are asked for only once', async () => {
  const error = {
    message: 'Your organization must be verified to generate reasoning summaries.',
    param: 'reasoning.summary',
  };
  const { url, requests } = await startServer(({ body }) =>
    body.reasoning?.summary
      ? [400, { error }]
      : [200, events(...responsesFrames(requests.length === 2 ? 'echo hi' : ''))],
  );
  const job = await cli().run(...run(`${url}/v1/responses`), '--yes', '--thinking-budget', '9000');
  expect([job.code, job.stdout]).toEqual([0, 'Done.\n']);
  expect(requests.map(({ body }) => body.reasoning)).toEqual([
    { effort: 'high', summary: 'auto' },
    { effort: 'high' },
    { effort: 'high' },
  ]);
});
