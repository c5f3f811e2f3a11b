// The built-in providers, and the environment variables that hold their keys and addresses.

export type Environment = Readonly<Record<string, string | undefined>>;

export interface Provider {
  keyVariable: string;
  /** Holds a bearer token, which serves in place of a key. */
  tokenVariable?: string;
  urlVariable: string;
  url: string;
  /** The model to use when this provider's key is all that the user has given. */
  defaultId?: string;
}

/** In the order in which `defaultModel` prefers them. */
export const PROVIDERS = {
  anthropic: {
    keyVariable: 'ANTHROPIC_API_KEY',
    tokenVariable: 'ANTHROPIC_AUTH_TOKEN',
    urlVariable: 'ANTHROPIC_BASE_URL',
    url: 'https://api.anthropic.com',
    defaultId: 'claude-sonnet-5-6',
  },
  openai: {
    keyVariable: 'OPENAI_API_KEY',
    urlVariable: 'OPENAI_BASE_URL',
    url: 'https://api.openai.com/v1',
    defaultId: 'gpt-6.2-sol',
  },
  deepseek: {
    keyVariable: 'DEEPSEEK_API_KEY',
    urlVariable: 'DEEPSEEK_BASE_URL',
    url: 'https://api.deepseek.com',
    defaultId: 'deepseek-flash',
  },
  openrouter: {
    keyVariable: 'OPENROUTER_API_KEY',
    urlVariable: 'OPENROUTER_BASE_URL',
    url: 'https://openrouter.ai/api/v1',
    defaultId: 'anthropic/claude-sonnet-5.6',
  },
  gemini: {
    keyVariable: 'GEMINI_API_KEY',
    urlVariable: 'GEMINI_BASE_URL',
    url: 'https://generativelanguage.googleapis.com/v1beta/openai',
    defaultId: 'gemini-3.8-flash',
  },
  ollama: { keyVariable: 'OLLAMA_API_KEY', urlVariable: 'OLLAMA_BASE_URL', url: 'http://127.0.0.1:11434' },
} satisfies Record<string, Provider>;

export type ProviderName = keyof typeof PROVIDERS;

export const KEY_VARIABLES: readonly string[] = Object.values<Provider>(PROVIDERS).flatMap(keyVariablesOf);

function keyVariablesOf({ keyVariable, tokenVariable }: Provider): string[] {
  return tokenVariable ? [keyVariable, tokenVariable] : [keyVariable];
}

export function hasKey(provider: Provider, env: Environment): boolean {
  return keyVariablesOf(provider).some((variable) => parseKeyPool(env, variable).length > 0);
}

/** `openrouter` for `openrouter/anthropic/claude-sonnet-5`. */
export function providerOf(model: string): string {
  return model.replace(/\/.*/s, '');
}

/** The keys in one variable, which holds several when they are separated by commas. */
export function parseKeyPool(env: Environment, variable: string): string[] {
  const keys = (env[variable] ?? '').split(',').map((key) => key.trim());
  return [...new Set(keys.filter(Boolean))];
}

/** Every provider's every key. */
export function providerKeys(env: Environment): string[] {
  return KEY_VARIABLES.flatMap((variable) => parseKeyPool(env, variable));
}

/** A model of the first provider whose key is set. */
export function defaultModel(env: Environment): string | undefined {
  for (const [name, provider] of Object.entries<Provider>(PROVIDERS)) {
    if (provider.defaultId && hasKey(provider, env)) return `${name}/${provider.defaultId}`;
  }
  return undefined;
}
