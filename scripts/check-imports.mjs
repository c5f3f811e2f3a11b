// Checks that imports point one way, that the pure layers stay pure, and that no values are imported in a cycle.
// Usage: check-imports.mjs [SOURCE_FOLDER]
import { readdirSync, readFileSync } from 'node:fs';
import { join, posix, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseSync, Visitor } from 'oxc-parser';

const BASE = ['util', 'core'];
const MACHINE = [...BASE, 'system', 'exec'];
const ENGINE = ['policy', 'session', 'runtime'];
/** These implement core's ports, and know nothing of one another. */
const ADAPTERS = ['store', 'models', 'tools', 'workspace', 'touchdesigner', 'tracing'];
const LIBRARY = [...MACHINE, ...ENGINE, 'store', 'models', 'tools', 'workspace', 'tracing', 'api'];
/** A front end reaches the runtime and the stores only through api and app. */
const FRONT_END = [...MACHINE, 'session', 'tools', 'api', 'app'];

/** What each layer may import beside itself. */
const MAY_IMPORT = {
  util: [],
  core: ['util'],
  policy: BASE,
  system: BASE,
  exec: [...BASE, 'system'],
  ...Object.fromEntries(ADAPTERS.map((layer) => [layer, MACHINE])),
  session: [...BASE, 'policy'],
  runtime: [...BASE, 'policy', 'session', 'system/suspension.ts'],
  api: LIBRARY,
  'index.ts': LIBRARY,
  testing: LIBRARY,
  app: [...LIBRARY, 'touchdesigner', 'acp/client'],
  fleet: [...LIBRARY, 'app'],
  mcp: FRONT_END,
  action: MACHINE,
  server: FRONT_END,
  acp: FRONT_END,
  cli: [...FRONT_END, 'models', 'workspace', 'fleet', 'mcp', 'server', 'acp'],
};

const PURE_LAYERS = ['util', 'core', 'policy'];
/** All that the pure layers may take from outside. */
const PURE_IMPORTS = {
  'node:crypto': ['hash'],
  zod: ['z'],
  'image-size/types/gif': ['GIF'],
  'image-size/types/jpg': ['JPG'],
  'image-size/types/png': ['PNG'],
  'image-size/types/webp': ['WEBP'],
};
const IMPURE_GLOBALS =
  /^(process|console|fetch|crypto|performance|globalThis|require|set(Timeout|Interval|Immediate))$/;
const IMPURE_MEMBERS = ['Date.now', 'Math.random', 'AbortSignal.timeout'];

/**
 * All other code starts programs through an Executor, so that no command can bypass the back end of its run. A merge's
 * git belongs to no run, and passes whole files as bytes, where an Executor keeps a bounded text.
 */
const MAY_SPAWN = [
  'workspace/git/run.ts',
  'exec/',
  'system/identity.ts',
  'workspace/checkers/isolated.ts',
  'cli/demo/',
];

function problemsIn(file, text) {
  const [layer] = file.split('/');
  if (!MAY_IMPORT[layer]) return [`${file}:1: ${layer} is no known layer. Add it to scripts/check-imports.mjs.`];
  const isPure = PURE_LAYERS.includes(layer);
  const problems = [];
  const report = (node, problem) =>
    problems.push(`${file}:${text.slice(0, node.start).split('\n').length}: ${problem}`);

  function checkImport(node) {
    if (!node.source) return;
    const source = node.source.value;
    if (typeof source !== 'string') {
      if (isPure) report(node, `${layer} may not import by a computed name.`);
    } else if (source.startsWith('.')) {
      const target = posix.join(posix.dirname(file), source);
      const allowed = [layer, '../package.json', ...MAY_IMPORT[layer]].some(
        (part) => target === part || target.startsWith(`${part}/`),
      );
      if (!allowed) report(node, `${layer} may not import ${target}.`);
    } else if (!isPure && /^(node:)?child_process$/.test(source)) {
      if (!MAY_SPAWN.some((part) => file.startsWith(part))) report(node, 'start programs through an Executor.');
    } else if (isPure && node.importKind !== 'type' && node.type !== 'TSImportType') {
      const names = node.specifiers?.map((specifier) => specifier.imported?.name) ?? [];
      if (names.length === 0 || !names.every((name) => PURE_IMPORTS[source]?.includes(name))) {
        report(node, `${layer} is pure, and may not import this from ${source}.`);
      }
    }
  }

  function checkUse(node, name) {
    if (isPure && (IMPURE_GLOBALS.test(name) || IMPURE_MEMBERS.includes(name))) {
      report(node, `${layer} is pure, and may not use ${name}.`);
    }
  }

  function checkCall(node) {
    checkUse(node, node.callee.name);
    const readsClock = node.callee.name === 'Date' && (node.type === 'CallExpression' || node.arguments.length === 0);
    if (isPure && readsClock) report(node, `${layer} is pure, and may not read the clock.`);
  }

  new Visitor({
    ImportDeclaration: checkImport,
    ImportExpression: checkImport,
    TSImportType: checkImport,
    ExportAllDeclaration: checkImport,
    ExportNamedDeclaration: checkImport,
    CallExpression: checkCall,
    NewExpression: checkCall,
    MemberExpression(node) {
      checkUse(node, node.object.name);
      checkUse(node, `${node.object.name}.${node.property.name}`);
    },
  }).visit(parseSync(file, text).program);
  return problems;
}

/** The files that must load before this one. Types, and imports on demand, need none. */
function valueImportsOf(file, text) {
  const isType = (node) => (node.importKind ?? node.exportKind) === 'type';
  return parseSync(file, text)
    .program.body.filter((node) => node.source?.value.startsWith('.') && !isType(node))
    .map((node) => posix.join(posix.dirname(file), node.source.value));
}

function cyclesIn(texts) {
  const cycles = [];
  const visited = new Set();
  function visit(file, path) {
    if (path.includes(file)) {
      cycles.push(`${file}:1: a cycle of values: ${[...path.slice(path.indexOf(file)), file].join(' -> ')}`);
    } else if (texts.has(file) && !visited.has(file)) {
      visited.add(file);
      for (const next of new Set(valueImportsOf(file, texts.get(file)))) visit(next, [...path, file]);
    }
  }
  for (const file of texts.keys()) visit(file, []);
  return cycles;
}

const source = process.argv[2] ?? fileURLToPath(new URL('../src', import.meta.url));
const files = readdirSync(source, { recursive: true })
  .filter((path) => path.endsWith('.ts'))
  .sort();
const texts = new Map(files.map((path) => [path.replaceAll(sep, '/'), readFileSync(join(source, path), 'utf8')]));
const problems = [...[...texts].flatMap(([file, text]) => problemsIn(file, text)), ...cyclesIn(texts)];
console.log(problems.join('\n') || `The imports of ${files.length} files point the right way.`);
process.exitCode = problems.length > 0 ? 1 : 0;
