import { ensureInstalled } from './ready.mjs';

await ensureInstalled();
