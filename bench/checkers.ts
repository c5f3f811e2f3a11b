// False alarms on real files, and catches on one-token mutations of them. See docs/checkers.md.
// npx tsx bench/checkers.ts [--only LANGUAGE] [--files N] [--mutations N] [--seed N] [--misses] DIR...

import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import vm from 'node:vm';
import { createRedactor } from '../src/core/redaction.ts';
import { localExecutor } from '../src/exec/local.ts';
import { fingerprint } from '../src/util/hash.ts';
import { checkSyntax } from '../src/workspace/checkers/check.ts';

// V8 parses a module on request only behind this flag.
if (!vm.SourceTextModule) {
  const args = ['--experimental-vm-modules', '--no-warnings', ...process.execArgv, ...process.argv.slice(1)];
  process.exit(spawnSync(process.execPath, args, { stdio: 'inherit' }).status ?? 1);
}

const { values: flags, positionals: dirs } = parseArgs({
  allowPositionals: true,
  options: {
    only: { type: 'string', multiple: true },
    files: { type: 'string', default: '5000' },
    mutations: { type: 'string', default: '1000' },
    seed: { type: 'string', default: '1' },
    misses: { type: 'boolean' },
  },
});
if (dirs.length === 0) throw new Error('Name at least one folder of source files.');
const { LANGUAGES, closeReferences } = await import('./checkers-references.ts');
type Language = (typeof LANGUAGES)[number];

const LARGEST_MUTATED_BYTES = 50_000;
const LEAST_CAUGHT = 0.95;
/** A word or number, a line's indentation, a common operator, or any other single character. */
const TOKEN = /[\w$]+|^[ \t]+|[=!]==?|=>|&&|\|\||\S/gmu;

interface File {
  path: string;
  relativePath: string;
}

function seeded(name: string): (below: number) => number {
  let draws = 0;
  return (below) => Number.parseInt(fingerprint(`${flags.seed} ${name} ${draws++}`).slice(0, 12), 16) % below;
}

function* walk(root: string, dir = root): Generator<File> {
  for (const entry of readdirSync(dir, { withFileTypes: true })) {
    const path = join(dir, entry.name);
    if (entry.isDirectory()) yield* walk(root, path);
    else if (entry.isFile()) yield { path, relativePath: relative(root, path) };
  }
}

/** Deletes a token, doubles it, replaces it with another of the file's, or puts another before it. */
function mutate(text: string, random: (below: number) => number): { text: string; at: number } {
  const tokens = [...text.matchAll(TOKEN)];
  const { 0: token, index: at } = tokens[random(tokens.length)];
  const [other] = tokens[random(tokens.length)];
  const replacement = ['', `${token} ${token}`, other, `${other} ${token}`][random(4)];
  return { text: text.slice(0, at) + replacement + text.slice(at + token.length), at };
}

const options = { executor: localExecutor, cwd: process.cwd(), env: process.env, redactor: createRedactor([]) };

async function checkRealFiles({ name, accepts, share = 1, mutates = /\S/ }: Language, files: File[]) {
  const tally = { files: 0, unknown: 0, falseAlarms: 0, trueAlarms: 0 };
  const seen = new Set<string>();
  const timesMs: number[] = [];
  const sound: File[] = [];
  const random = seeded(name);
  while (files.length > 0 && tally.files < share * Number(flags.files)) {
    const [file] = files.splice(random(files.length), 1);
    const bytes = readFileSync(file.path);
    if (seen.size === seen.add(fingerprint(bytes)).size) continue;
    tally.files++;
    const start = performance.now();
    const result = await checkSyntax({ ...file, bytes }, options);
    timesMs.push(performance.now() - start);
    if (result.verdict === 'unknown') tally.unknown++;
    if (result.verdict === 'broken') {
      const isFalse = await accepts(file.path, bytes);
      tally[isFalse ? 'falseAlarms' : 'trueAlarms']++;
      const [{ line, message }] = result.errors;
      console.log(`${isFalse ? 'FALSE' : 'true'} alarm: ${file.relativePath}:${line}: ${message}`);
    } else if (bytes.length <= LARGEST_MUTATED_BYTES && mutates.test(bytes.toString())) sound.push(file);
  }
  return { ...tally, medianMs: timesMs.sort((a, b) => a - b)[timesMs.length >> 1], sound };
}

/** Mutates files that the reference accepts, whatever the checker made of them, until enough mutants are rejected. */
async function checkMutations({ name, accepts, share = 1 }: Language, files: File[]) {
  const tally = { rejected: 0, caught: 0, stillValid: 0, validButFlagged: 0 };
  const wanted = Math.min(share * Number(flags.mutations), 20 * files.length);
  const random = seeded(`${name} mutations`);
  const isValid = new Map<File, boolean>();
  for (let tries = 0; tally.rejected < wanted && tries < 20 * wanted; tries++) {
    const file = files[tries % files.length];
    const original = readFileSync(file.path);
    if (!isValid.has(file)) isValid.set(file, await accepts(file.path, original));
    if (!isValid.get(file)) continue;
    const { text, at } = mutate(original.toString(), random);
    const bytes = Buffer.from(text);
    const isRejected = !(await accepts(file.path, bytes));
    const result = await checkSyntax({ ...file, bytes }, options);
    const isFlagged = result.verdict === 'broken';
    tally[isRejected ? 'rejected' : 'stillValid']++;
    if (isFlagged) tally[isRejected ? 'caught' : 'validButFlagged']++;
    if (flags.misses && isFlagged !== isRejected) {
      const excerpt = JSON.stringify(`${text.slice(Math.max(0, at - 40), at)}‸${text.slice(at, at + 40)}`);
      const said = isFlagged ? `flagged (${result.errors[0].message})` : `missed (${result.verdict})`;
      console.log(`${said}: ${file.relativePath} ${excerpt}`);
    }
  }
  return tally;
}

const filesOf = new Map(LANGUAGES.map((language) => [language, [] as File[]]));
for (const dir of dirs) {
  for (const file of walk(resolve(dir))) {
    const language = LANGUAGES.find(({ files }) => files.test(file.path));
    if (language) filesOf.get(language)?.push(file);
  }
}

const rows = [
  '| Language | Files | False alarms | True alarms | Unknown | Median ms | Rejected mutants | Caught | Valid mutants flagged |',
  '|---|--:|--:|--:|--:|--:|--:|--:|--:|',
];
for (const [language, files] of filesOf) {
  if (files.length === 0 || (flags.only && !flags.only.includes(language.name))) continue;
  const real = await checkRealFiles(language, files);
  const { rejected, caught, stillValid, validButFlagged } = await checkMutations(language, real.sound);
  const rate = rejected > 0 ? `${((100 * caught) / rejected).toFixed(1)}%` : '-';
  const cells = [real.files, real.falseAlarms, real.trueAlarms, real.unknown, real.medianMs.toFixed(2), rejected, rate];
  rows.push(`| ${language.name} | ${cells.join(' | ')} | ${validButFlagged} of ${stillValid} |`);
  console.error(rows.at(-1));
  if (real.falseAlarms > 0 || caught < LEAST_CAUGHT * rejected) process.exitCode = 1;
}
closeReferences();
console.log(`\n${rows.join('\n')}`);
