import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import * as z from 'zod';
import { describePlainSchema } from '../../src/core/plain-schema.ts';
import { inputOf, jsonSchemaOf } from '../../src/core/schema.ts';
import { BELAY } from '../support/cli.ts';
import { writeFiles } from '../support/scratch.ts';
import { RUN, world } from './world.ts';

/** Notes the size of each file that V8 has compiled when the first request begins. */
const WATCHER = `
  const session = new (require('node:inspector').Session)();
  const sizes = {};
  session.connect();
  session.on('Debugger.scriptParsed', ({ params: { url, length } }) => {
    if (/^(file:|\\/)/.test(url) && !url.endsWith('watcher.cjs')) sizes[url] = length;
  });
  session.post('Debugger.enable');
  require('node:diagnostics_channel').subscribe('http.client.request.start', () => {
    session.disconnect();
    require('node:fs').writeFileSync(__dirname + '/loaded.json', JSON.stringify(sizes));
  });`;

test('a plain run loads little code, in few files, before its first request', async () => {
  const t = await world(['Done.']);
  writeFiles(t.root, { 'watcher.cjs': WATCHER });
  const env = { NODE_OPTIONS: `--require ${JSON.stringify(join(t.root, 'watcher.cjs'))}` };
  expect(await t.start(RUN, { env }).done).toMatchObject({ code: 0, stdout: 'Done.\n' });

  const loaded = readFileSync(join(t.root, 'loaded.json'), 'utf8');
  const sizes = Object.values<number>(JSON.parse(loaded));
  const kilobytes = sizes.reduce((sum, size) => sum + size) / 1000;
  // Each 30 KB, and each file, costs about a millisecond. Load new code with `import()` before you raise a limit.
  expect(kilobytes, loaded).toBeGreaterThan(500);
  expect(kilobytes, loaded).toBeLessThan(1150);
  expect(sizes.length, loaded).toBeLessThanOrEqual(15);
});

test('the built code keeps the names that a stack trace shows', () => {
  const files = readdirSync(dirname(BELAY)).filter((name) => name.endsWith('.js'));
  const code = files.map((name) => readFileSync(join(dirname(BELAY), name), 'utf8')).join('');
  const names = ['function startRun(', 'function reviseNotebook(', 'function insert(', '#openWriter()'];
  expect(names.filter((name) => !code.includes(name))).toEqual([]);
});

test("a tool's plain schema is described to the letter as Zod describes it", () => {
  const wrap = fc.constantFrom<(schema: z.ZodType) => z.ZodType>(
    (schema) => schema.optional(),
    (schema) => schema.describe('One.'),
    (schema) => schema.describe('Other.'),
    (schema) => schema.refine(() => true),
    (schema) => schema.default('x'),
    (schema) => z.array(schema),
    (schema) => z.looseObject({ a: schema }),
    (schema) => z.array(schema).describe('List.').min(1).max(20),
    (schema) => z.object({ a: schema, b: schema.optional() }),
  );
  const leaf = fc.constantFrom<z.ZodType>(
    ...[z.string(), z.string().trim().min(1).max(9), z.string().describe('Text.').max(9), z.boolean()],
    ...[z.int(), z.int().min(0).max(5), z.number().positive().max(5), z.enum(['a', 'b']), z.object({})],
  );
  const schemas = fc.tuple(leaf, fc.array(wrap, { maxLength: 4 })).map(([inner, wraps]) => {
    return z.object({ field: wraps.reduce((schema, next) => next(schema), inner) });
  });
  fc.assert(
    fc.property(schemas, (schema) => {
      expect(JSON.stringify(describePlainSchema(schema))).toBe(JSON.stringify(jsonSchemaOf(schema)));
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test.each([
  ['a pattern', z.string().regex(/a/)],
  ['a format', z.email()],
  ['two lower bounds', z.number().min(1).min(2)],
  ['an open upper bound', z.number().lt(2)],
  ['a whole number by a check', z.number().int()],
  ['a title', z.string().meta({ title: 'A' })],
  ['numbers to choose from', z.enum({ one: 1 })],
  ['a strict object', z.strictObject({})],
  ['a union', z.string().nullable()],
])('a schema with %s loses nothing in its description', (_, field) => {
  const schema = z.object({ fields: z.array(field).optional() });
  expect(inputOf(schema).parameters).toEqual(jsonSchemaOf(schema));
});
