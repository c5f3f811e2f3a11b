// Token counts, prices and the cost that follows from them.

export interface Tokens {
  /** Every token of the prompt, those read from and written to the cache included. */
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
}

export interface Usage extends Tokens {
  /** Approximate. Null if a model without a known price took part. */
  costUsd: number | null;
}

/** US dollars for a million tokens. Cache prices default to the input price. */
export interface Price {
  input: number;
  output: number;
  cacheRead?: number;
  cacheWrite?: number;
}

export interface PriceList extends Price {
  /** Replaces the other prices for the whole of a request whose prompt is longer. */
  longPrompt?: Price & { aboveTokens: number };
  /** Set if the model's own prices are unknown: the model whose prices are used instead. */
  borrowedFrom?: string;
}

export const NO_USAGE: Usage = Object.freeze({
  inputTokens: 0,
  outputTokens: 0,
  cacheReadTokens: 0,
  cacheWriteTokens: 0,
  costUsd: 0,
});

/** What a provider says that one request used. */
export interface ReportedUsage {
  tokens: Tokens;
  /** How many of the cache writes are kept for an hour. They cost twice the input price. */
  hourCacheTokens?: number;
  reportedCostUsd?: number;
}

/** A cost that the provider reports wins over any price. */
export function priceUsage(
  { tokens, hourCacheTokens = 0, reportedCostUsd }: ReportedUsage,
  list: PriceList | undefined,
): Usage {
  if (reportedCostUsd !== undefined || !list) return { ...tokens, costUsd: reportedCostUsd ?? null };
  const price = list.longPrompt && tokens.inputTokens > list.longPrompt.aboveTokens ? list.longPrompt : list;
  const uncached = Math.max(0, tokens.inputTokens - tokens.cacheReadTokens - tokens.cacheWriteTokens);
  const microUsd =
    uncached * price.input +
    tokens.cacheReadTokens * (price.cacheRead ?? price.input) +
    Math.max(0, tokens.cacheWriteTokens - hourCacheTokens) * (price.cacheWrite ?? price.input) +
    hourCacheTokens * 2 * price.input +
    tokens.outputTokens * price.output;
  return { ...tokens, costUsd: microUsd / 1e6 };
}

/** The cost is rounded, so that a total doesn't depend on the order of adding. */
export function addUsage(a: Usage, b: Usage): Usage {
  return {
    inputTokens: a.inputTokens + b.inputTokens,
    outputTokens: a.outputTokens + b.outputTokens,
    cacheReadTokens: a.cacheReadTokens + b.cacheReadTokens,
    cacheWriteTokens: a.cacheWriteTokens + b.cacheWriteTokens,
    costUsd: a.costUsd === null || b.costUsd === null ? null : Math.round((a.costUsd + b.costUsd) * 1e12) / 1e12,
  };
}
