// A real workspace, called the way the runtime calls it.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { createRedactor } from '../../src/core/redaction.ts';
import { endOrphans } from '../../src/exec/processes.ts';
import { identifyProcess } from '../../src/system/identity.ts';
import { isWithin } from '../../src/system/paths.ts';
import { workspace } from '../../src/workspace/workspace.ts';
import { scratch } from '../support/scratch.ts';

export const KEY = 'sk-test-0123456789abcdef';
export const onWindows = process.platform === 'win32';
export const onLinux = process.platform === 'linux';

export async function openWorkspace(files = {}, { homeInside = false, ...options } = {}) {
  const dir = options.dir ?? scratch(files);
  const home = homeInside ? join(dir, '.belay [home]') : scratch();
  const warnings = [];
  const target = await workspace({ ...options, dir }).open({
    home,
    blobs: undefined,
    redactor: createRedactor([KEY]),
    secretVariables: ['OPENAI_API_KEY'],
    isReadable: (path) => isWithin(join(home, 'output'), path),
    warn: (message) => warnings.push(message),
  });

  const memos = new Map();
  const started = [];
  const processes = { marker: crypto.randomUUID(), started: async (process) => void started.push(process) };
  const outputPath = join(home, 'output', 'call.txt');
  let ranCommands = false;
  onTestFinished(async () => void (ranCommands && (await endOrphans(processes.marker, started))));

  async function prepare(name, args, tools = target.tools) {
    const tool = tools.find((each) => each.name === name);
    const input = await tool.parse(args);
    const assessment = await tool.assess(input);
    async function run(context = {}) {
      ranCommands ||= name === 'shell';
      const signal = new AbortController().signal;
      const note = async () => {};
      const output = await tool.run(input, { signal, memos, processes, outputPath, notes: [], note, ...context });
      for (const [key, value] of output.memos ?? []) memos.set(key, value);
      return output;
    }
    return { assessment, run };
  }
  const call = async (name, args, context) => (await prepare(name, args)).run(context);

  return {
    ...{ dir, home, target, warnings, processes, started, outputPath, prepare, call },
    text: async (name, args) => (await call(name, args)).text,
    edit: (path, old_string, new_string, rest = {}) => call('edit', { path, old_string, new_string, ...rest }),
    path: (name) => join(dir, name),
    bytes: (name) => readFileSync(join(dir, name)),
    read: (name) => readFileSync(join(dir, name), 'utf8'),
  };
}

export const isRunning = (pid) => identifyProcess(Number(pid)) !== undefined;
export const utf16 = (text) => Buffer.from(`\ufeff${text}`, 'utf16le');
export const latin1 = (text) => Buffer.from(text, 'latin1');

export function pdf(...pages: string[]): string {
  const objects = pages.flatMap((text, at) => {
    const stream = `BT /F 12 Tf 20 700 Td (${text}) Tj ET`;
    const font = '<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>';
    return [
      `<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Resources ${font} /Contents ${4 + 2 * at} 0 R >>`,
      `<< /Length ${stream.length} >>\nstream\n${stream}\nendstream`,
    ];
  });
  const kids = pages.map((_, at) => `${3 + 2 * at} 0 R`).join(' ');
  const all = [
    '<< /Type /Catalog /Pages 2 0 R >>',
    `<< /Type /Pages /Kids [${kids}] /Count ${pages.length} >>`,
    ...objects,
  ];
  return `%PDF-1.4\n${all.map((body, at) => `${at + 1} 0 obj\n${body}\nendobj\n`).join('')}trailer\n<< /Root 1 0 R >>\n%%EOF\n`;
}
