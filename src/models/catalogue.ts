// Looks up what is known about a model by its name. A name that is not in the table inherits from the closest model.
import type { Effort } from '../core/settings.ts';
import type { Price, PriceList } from '../core/usage.ts';
import { type CatalogueRow, ROWS } from './catalogue-rows.ts';

export interface ModelFacts {
  /** Who made it, whoever serves it. */
  maker?: 'anthropic' | 'openai' | 'gemini' | 'deepseek';
  /** Where longer prompts cost more, this is the size at which they begin to. */
  contextWindow: number;
  /** The most tokens of one reply, thinking included. */
  maxOutput?: number;
  seesImages: boolean;
  price?: PriceList;
  /** How it is told to think: by a number of tokens, or by a level of effort. Absent unless it is known to think. */
  thinking?: 'budget' | 'effort';
  /** The levels that it takes, lowest first. */
  efforts?: readonly Effort[];
  /** It refuses to be told not to think. */
  alwaysThinks?: boolean;
  /** It refuses earlier thinking once anything before that has changed. */
  bindsThinking?: boolean;
  /** A system message may stand in the middle of the conversation. */
  takesSystemMessages?: boolean;
  /** A tool may be added in the middle of the conversation, which keeps the cache. */
  takesToolChanges?: boolean;
  /** It writes its cache at each `prompt_cache_breakpoint`. */
  takesBreakpoints?: boolean;
  /** On chat completions it refuses tools together with reasoning. */
  needsResponses?: boolean;
}

/** An id taken apart. `us.anthropic.claude-sonnet-5-6-v1:0` is version 5.6 of the family `claude-sonnet`. */
interface ParsedId {
  maker: ModelFacts['maker'];
  family: string;
  /** Infinite for an alias of the newest. */
  version: number;
}

type Relative = ParsedId & { row: CatalogueRow };

const UNKNOWN: ModelFacts = { contextWindow: 128_000, seesImages: true };

const MAKERS = { claude: 'anthropic', gpt: 'openai', gemini: 'gemini', deepseek: 'deepseek' } as const;
const BRAND = /(?<![a-z\d])(claude|gpt(?!-oss)|gemini|deepseek)-[^/]*$/;
/** What snapshots, aliases and gateways add to an id: a date, Bedrock's `-v1:0`, OpenRouter's `:nitro`. */
const SUFFIXES =
  /(-v\d+)?[:@[].*|-(\d{8}|\d{4}-\d\d-\d\d|\d\d-\d{4}|\d\d-\d\d$|\d{3,4}|latest|preview|exp|v1$)(?![a-z\d])/g;
const OPEN_WEIGHTS = /distill|gguf|[-:]\d+b\b/i;
const VERSION = /-v?(\d{1,2})(?:[.-](\d{1,2}))?(?![a-z\d])/;

/** `name` is `provider/id`. Any provider may be a gateway to Claude, GPT or Gemini. */
export function lookUpModel(name: string): ModelFacts {
  const [provider = ''] = name.split('/');
  const parsed = parseId(name);
  const { maker } = parsed;
  const plainName = name.replace(/:[^/]*$/, '');
  const row = ROWS.find(([known]) => known === plainName);
  if (row) return factsIn(row, maker);
  // Whoever runs open weights chooses their window and their price, whatever model they are named after.
  const isHostedByOthers = maker === 'deepseek' && provider !== maker && provider !== 'openrouter';
  if (!maker || isHostedByOthers || provider === 'ollama' || OPEN_WEIGHTS.test(name)) return UNKNOWN;

  const routed = relativesAt('openrouter', maker);
  const relatives = provider === 'openrouter' ? routed : relativesAt(maker, maker);
  // OpenRouter goes on listing models that their makers have retired, and that other clouds still serve.
  const same = [...relatives, ...(maker === 'deepseek' ? [] : routed)].find(
    ({ family, version }) => family === parsed.family && version === parsed.version && Number.isFinite(version),
  );
  return same ? factsIn(same.row, maker) : inheritFacts(parsed, relatives);
}

/**
 * Facts for a model that isn't in the table. Limits and price come from the newest earlier model of its family. API
 * features come from the maker's newest generation up to its version, whichever family that is.
 */
function inheritFacts({ maker, family, version }: ParsedId, relatives: readonly Relative[]): ModelFacts {
  const earlier = relatives
    .filter((relative) => relative.version > 0 && relative.version <= version && Number.isFinite(relative.version))
    .sort((a, b) => b.version - a.version || a.family.length - b.family.length);
  const [newest] = earlier;
  if (!newest) return { ...UNKNOWN, maker };
  const aliases = relatives.filter((relative) => !Number.isFinite(relative.version));
  const sameFamily = [...earlier, ...aliases].find((relative) => relative.family === family);
  if (!sameFamily)
    return Number.isFinite(version) ? { ...factsIn(newest.row, maker), price: undefined } : { ...UNKNOWN, maker };
  const { contextWindow, maxOutput, seesImages, price } = factsIn(sameFamily.row, maker);
  const isOfLaterGeneration = Number.isFinite(version) && newest.version > sameFamily.version;
  return {
    ...factsIn(isOfLaterGeneration ? newest.row : sameFamily.row, maker),
    ...{ contextWindow, maxOutput, seesImages },
    price: price && { ...price, borrowedFrom: sameFamily.row[0] },
  };
}

function parseId(name: string): ParsedId {
  const [id = '', brand] = BRAND.exec(name.toLowerCase()) ?? [];
  const plain = id.replace(SUFFIXES, '').replace('gpt-35', 'gpt-3.5'); // Azure's spelling
  const [, major, minor = 0] = VERSION.exec(plain) ?? [];
  return {
    maker: MAKERS[brand as keyof typeof MAKERS],
    family: plain.replace(VERSION, ''),
    // `gpt-4o` and `deepseek-r1` have no version that compares with others, so each is a family of one.
    version: major ? Number(major) + Number(minor) / 100 : /\d/.test(plain) ? 0 : Number.POSITIVE_INFINITY,
  };
}

function relativesAt(provider: string, maker: ModelFacts['maker']): Relative[] {
  return ROWS.filter(([name]) => name.startsWith(`${provider}/`))
    .map((row) => ({ ...parseId(row[0]), row }))
    .filter((relative) => relative.maker === maker);
}

function factsIn([, window, maxOutput, prices, efforts, traits]: CatalogueRow, maker: ModelFacts['maker']): ModelFacts {
  const has = (trait: string): boolean => traits.split(' ').includes(trait);
  const [price, aboveTokens, longPrice] = [priceIn(prices), prices[4], priceIn(prices.slice(5))];
  return {
    maker,
    contextWindow: Math.min(window, aboveTokens ?? window),
    maxOutput,
    seesImages: !has('blind'),
    price: price && aboveTokens && longPrice ? { ...price, longPrompt: { ...longPrice, aboveTokens } } : price,
    ...(efforts && { thinking: has('budget') ? 'budget' : 'effort', efforts: efforts.split(' ') as Effort[] }),
    alwaysThinks: has('always'),
    bindsThinking: has('binds'),
    takesSystemMessages: has('system'),
    takesToolChanges: has('tools'),
    takesBreakpoints: has('breakpoints'),
    needsResponses: has('responses'),
  };
}

function priceIn([input, output, cacheRead, cacheWrite]: readonly number[]): Price | undefined {
  return input === undefined || output === undefined ? undefined : { input, output, cacheRead, cacheWrite };
}
