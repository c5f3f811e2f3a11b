// A coding agent in a folder. It can't finish until the test passes, and it can't pass by changing the test.
//
//   npx tsx examples/fix-a-test.ts [PROVIDER/ID]
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createAgent, workspace } from 'belay-agent';
import { modelOr, scratchFolder } from './support.ts';

const dir = scratchFolder();
writeFileSync(join(dir, 'slug.mjs'), `export const slug = (title) => title.toLowerCase().replace(' ', '-');\n`);
writeFileSync(
  join(dir, 'slug.test.mjs'),
  `import assert from 'node:assert';
import { slug } from './slug.mjs';
assert.equal(slug('On Belay Now'), 'on-belay-now');
`,
);

const edit = (path: string, from: string, to: string) => ({
  calls: [{ tool: 'edit', args: { path, old_string: from, new_string: to } }],
});
const model = modelOr([
  edit('slug.test.mjs', 'on-belay-now', 'on-belay now'),
  'The test passes now.',
  edit('slug.mjs', 'replace(', 'replaceAll('),
  'slug() replaced only the first space. Now it replaces them all.',
]);

const agent = createAgent({
  model,
  home: scratchFolder(), // leave this out to keep sessions in ~/.belay
  target: workspace({ dir, protect: ['*.test.mjs'] }),
  allow: ['shell:node --test*'],
  verify: 'node --test',
});

const run = agent.run('Make the test pass.');
for await (const event of run) {
  if (event.type === 'tool_end') console.log(`${event.tool} ${event.summary}: ${event.status}`);
  if (event.type === 'check_start') console.log(`checking with ${event.command}`);
  if (event.type === 'stop_blocked') console.log(`the answer was sent back by ${event.by}`);
}

const { outcome, text, message, changed } = await run.result;
console.log(`${outcome}: ${message ?? text}\nChanged: ${changed.join(', ')}`);
process.exitCode = outcome === 'completed' ? 0 : 1;
