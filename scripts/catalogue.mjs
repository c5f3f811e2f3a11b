// Rewrites src/models/catalogue-rows.ts from the model table of pi-ai, which follows the makers within days.
//
//   npm run catalogue                     fetches the newest release of the package
//   npm run catalogue -- FOLDER [FILE]    reads a copy that is already installed, and may write elsewhere
import { execSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const PACKAGE = '@earendil-works/pi-ai';
const TARGET = new URL('../src/models/catalogue-rows.ts', import.meta.url);
/** Belay's name for each provider, and the table's. */
const PROVIDERS = {
  anthropic: 'anthropic',
  openai: 'openai',
  gemini: 'google',
  deepseek: 'deepseek',
  openrouter: 'openrouter',
};

/** 5.6 for `claude-sonnet-5-6` and for `gpt-5.6-sol`. An alias of the newest model has no version. */
function versionOf(id) {
  const [, major, minor = 0] = /-(\d)(?:[.-](\d))?(?!\d)/.exec(id) ?? [];
  return major ? Number(`${major}.${minor}`) : Number.POSITIVE_INFINITY;
}

/** What the table doesn't record is taken from the makers' documentation, by version. */
function traitsOf(provider, { id, input, reasoning, compat = {}, thinkingLevelMap: levels = {} }) {
  const isClaude = id.includes('claude-');
  const version = versionOf(id);
  const traits = {
    blind: !input.includes('image'),
    budget: reasoning && isClaude && !compat.forceAdaptiveThinking && version < 4.6,
    always: reasoning && (levels.off === null || id.endsWith('gemini-2.5-pro')),
    binds: isClaude && version >= (/fable|mythos/.test(id) ? 5.1 : 5.5),
    system: compat.supportsMidConvoSystemMessages,
    tools: compat.supportsMidConvoToolChanges || compat.supportsAdditionalTools,
    breakpoints: compat.supportsExplicitPromptCacheMode,
    responses: provider === 'openai' && reasoning && (version >= 5.4 || /-(pro|codex)/.test(id)),
  };
  return Object.keys(traits).filter((name) => traits[name]);
}

/** The table names the middle levels only to rule them out, and the outer ones only where they exist. */
function effortsOf({ reasoning, thinkingLevelMap: levels = {} }) {
  if (!reasoning) return [];
  return ['minimal', 'low', 'medium', 'high', 'xhigh', 'max'].filter((level) =>
    /^(low|medium|high)$/.test(level) ? levels[level] !== null : levels[level]?.toLowerCase() === level,
  );
}

/** The table has 0 where a cache price doesn't exist, so those tokens cost what others do. */
function dollarsOf({ input, output, cacheRead, cacheWrite }) {
  return [input, output, cacheRead || input, cacheWrite || input];
}

function rowOf(provider, model) {
  const { id, cost, contextWindow, maxTokens } = model;
  const [tier] = cost.tiers ?? [];
  // A router has no price of its own, which the table writes as 0.
  const prices =
    cost.input > 0 ? [...dollarsOf(cost), ...(tier ? [tier.inputTokensAbove, ...dollarsOf(tier)] : [])] : [];
  // OpenRouter's hosts count the reply's limit against the window, and many allow a reply as long as the window.
  const maxOutput = provider === 'openrouter' ? Math.min(maxTokens, Math.floor(contextWindow / 4)) : maxTokens;
  if (![contextWindow, maxOutput, ...prices].every((figure) => figure >= 0)) {
    throw new Error(`The table's form has changed: ${JSON.stringify(model)}`);
  }
  const words = [effortsOf(model), traitsOf(provider, model)].map((list) => list.join(' '));
  return [`${provider}/${id}`, contextWindow, maxOutput, prices, ...words];
}

function sourceFrom(folder) {
  const read = (path) => JSON.parse(readFileSync(join(folder, path), 'utf8'));
  const rows = Object.entries(PROVIDERS).flatMap(([provider, file]) =>
    Object.values(read(`dist/providers/data/${file}.json`))
      .flatMap(Object.values)
      // Snapshots, and variants such as `:batch`, are found through their model.
      .filter(({ type, id }) => type === 'chat' && !/:|-\d{8}$|-\d{4}-\d\d-\d\d$/.test(id))
      .map((model) => rowOf(provider, model)),
  );
  const { version, license } = read('package.json');
  const date = read('dist/providers/data/.manifest.json').generatedAt.slice(0, 10);
  return `// Written by \`npm run catalogue\`: don't edit.
// Source: the model table of ${PACKAGE} ${version} (${license} licence), dated ${date}.

export type CatalogueRow = [
  name: string,
  contextWindow: number,
  maxOutput: number,
  /** Dollars for a million tokens: input, output, cache read, cache write. Then a prompt size, and the four above it. */
  prices: number[],
  efforts: string,
  traits: string,
];

// As text, which loads sooner than the same written as code.
export const ROWS: CatalogueRow[] = JSON.parse(\`[
${rows.map((row) => `  ${JSON.stringify(row)}`).join(',\n')}
]\`);
`;
}

const scratch = mkdtempSync(join(tmpdir(), 'belay-catalogue-'));
try {
  const [installed, target = TARGET] = process.argv.slice(2);
  const install = `npm install --prefix . --ignore-scripts --no-audit --loglevel error ${PACKAGE}@latest`;
  if (!installed) execSync(install, { cwd: scratch, stdio: 'inherit' });
  writeFileSync(target, sourceFrom(installed ?? join(scratch, 'node_modules', PACKAGE)));
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
