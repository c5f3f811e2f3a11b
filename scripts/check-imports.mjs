// Checks that imports point one way, and that the pure layers stay pure. Usage: check-imports.mjs [SOURCE_FOLDER]
import { readdirSync, readFileSync } from 'node:fs';
import { join, posix, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseSync, Visitor } from 'oxc-parser';

const ADAPTERS = ['store', 'models', 'targets', 'tools'];
const FOR_ADAPTERS = ['core', 'system'];

/** What each layer may import beside itself. */
const MAY_IMPORT = {
  core: [],
  policy: ['core'],
  system: ['core'],
  ...Object.fromEntries(ADAPTERS.map((layer) => [layer, FOR_ADAPTERS])),
  tools: [...FOR_ADAPTERS, '../package.json'],
  // Every target runs checks in a folder, whose secrets they could print.
  targets: [...FOR_ADAPTERS, 'targets/workspace/env-files.ts'],
  testing: ['core'],
  runtime: ['policy', 'core', 'system/suspension.ts'],
  api: ['runtime', 'policy', 'core', 'system', 'store/open.ts', 'models', 'tools', 'targets/workspace'],
  'index.ts': ['api', 'policy', 'core', 'tools', 'targets/workspace/workspace.ts'],
  mcp: ['api', 'core', 'tools/commands', '../package.json'],
  server: ['api', 'core', 'system', 'tools/commands'],
  fleet: ['api', 'runtime', 'policy', 'core', 'system', 'store/postgres/board.ts'],
  cli: [
    'api',
    'fleet',
    'mcp',
    'server',
    'core',
    'system',
    'tools',
    'models/providers.ts',
    'models/custom-providers.ts',
    'models/local/source.ts',
    'models/local/missing.ts',
    'targets/workspace/workspace.ts',
    '../package.json',
  ],
  // The one place that knows of the other targets.
  'cli/targets.ts': ['core', 'targets'],
};

const PURE_LAYERS = ['core', 'policy'];
/** All that the pure layers may take from outside. */
const PURE_IMPORTS = {
  'node:crypto': ['hash'],
  'image-size/types/gif': ['GIF'],
  'image-size/types/jpg': ['JPG'],
  'image-size/types/png': ['PNG'],
  'image-size/types/webp': ['WEBP'],
};
const IMPURE_GLOBALS =
  /^(process|console|fetch|crypto|performance|globalThis|require|set(Timeout|Interval|Immediate))$/;
const IMPURE_MEMBERS = ['Date.now', 'Math.random', 'AbortSignal.timeout'];

function problemsIn(file, text) {
  const [folder, subfolder] = file.split('/');
  const layer = MAY_IMPORT[file] ? file : folder;
  // Targets know nothing of one another.
  const own = folder === 'targets' ? `${folder}/${subfolder}` : folder;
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
      const allowed = [own, ...MAY_IMPORT[layer]].some((part) => target === part || target.startsWith(`${part}/`));
      if (!allowed) report(node, `${own} may not import ${target}.`);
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

const source = process.argv[2] ?? fileURLToPath(new URL('../src', import.meta.url));
const files = readdirSync(source, { recursive: true }).filter((path) => path.endsWith('.ts'));
const problems = files.flatMap((path) =>
  problemsIn(path.replaceAll(sep, '/'), readFileSync(join(source, path), 'utf8')),
);
console.log(problems.join('\n') || `The imports of ${files.length} files point the right way.`);
process.exitCode = problems.length > 0 ? 1 : 0;
