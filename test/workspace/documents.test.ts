// Notebooks and PDFs.
import { expect, test } from 'vitest';
import { batch, edit, world, write } from './changes/world.ts';
import { KEY, openWorkspace, pdf } from './support.ts';

const cell = (source, outputs = []) => ({ cell_type: 'code', metadata: {}, outputs, source });
const notebook = (...cells) => `${JSON.stringify({ cells, metadata: { kernel: 'python3' }, nbformat: 4 }, null, 1)}\n`;
const plot = { output_type: 'display_data', data: { 'image/png': 'QUJD'.repeat(9000), 'text/plain': ['<Figure>'] } };
const failure = { output_type: 'error', ename: 'KeyError', traceback: ['\x1b[31mKeyError\x1b[0m: total'] };

test('a notebook is read as cells, without its images', async () => {
  const w = await openWorkspace({
    'n.ipynb': notebook(cell(['a = "x"\n', 'draw(a)'], [plot]), cell('sum()', [failure])),
  });
  expect((await w.text('read', { path: 'n.ipynb' })).replace(/^\d+\t/gm, '')).toContain(
    '[cell 1: code]\na = "x"\ndraw(a)\n[output]\n<Figure>\n[image/png is left out]\n[cell 2: code]\nsum()\n[output]\nKeyError: total\n',
  );
});

test('a broken notebook is shown as it is, with the reason', async () => {
  const w = await openWorkspace({ 'n.ipynb': '{"cells": [,]}' });
  expect(await w.text('read', { path: 'n.ipynb' })).toMatch(/^1\t\{"cells".*not valid JSON/s);
});

test('an edit changes a cell as it was shown, and nothing else', async () => {
  const w = await openWorkspace({ 'n.ipynb': notebook(cell(['a = "x"\n', 'draw(a)'], [plot]), cell('sum()')) });
  await w.edit('n.ipynb', '"x"\ndraw(a)', '"y\\n"\nb = 1\ndraw(a)');
  await w.edit('n.ipynb', 'sum()', 'sum("b")');
  expect(w.read('n.ipynb')).toBe(notebook(cell(['a = "y\\n"\n', 'b = 1\n', 'draw(a)'], [plot]), cell('sum("b")')));
});

test('a change that breaks a notebook is rolled back, but a build placeholder stays', async () => {
  const before = notebook(cell(['x']));
  const w = world({ 'n.ipynb': before, 'app.yml': 'version: 1\n', 'app.json': '{"port": 1}' });
  const { told } = await w.run(
    [
      edit('n.ipynb', '"python3"', '"python3",'),
      write('n.ipynb', '[cell 1: code]\ny\n'),
      edit('app.yml', '1', '@project.build-number@'),
      edit('app.json', '1', '@server.port@'),
    ].map((call) => batch(call)),
  );
  expect(told.slice(0, 4).map((text) => text.includes('rolled back'))).toEqual([true, true, false, false]);
  expect([w.text('n.ipynb'), w.text('app.yml')]).toEqual([before, 'version: @project.build-number@\n']);
});

test('a PDF is read as the text of its pages, and is not edited', async () => {
  const w = await openWorkspace({ 'a.pdf': pdf(`Use ${KEY}`, ''), 'bad.pdf': '%PDF-1.4\nrubbish' });
  expect(await w.text('read', { path: 'a.pdf' })).toBe(
    '1\t[page 1 of 2]\n2\tUse [redacted key]\n3\t[page 2 of 2]\n4\t[It has no text, and may be a scan.]',
  );
  await expect(w.call('read', { path: 'bad.pdf' })).rejects.toThrow(/a PDF whose text can't be read/);
  await expect(w.edit('a.pdf', 'Use', 'Take')).rejects.toThrow(/is a PDF/);
});
