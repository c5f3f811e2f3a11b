import { defineConfig } from 'tsdown';
import { codeSplitting } from './scripts/chunks.mjs';
import { quickLoad } from './scripts/quick-load.mjs';

/** Loading their files one by one would be a good part of the time to a run's first request. */
const IN_PROGRAM = ['zod', 'image-size', 'commander', 'eventsource-parser', 'fast-string-truncated-width'];

const licenceOf = (name) => ({ from: `node_modules/${name}/{LICENSE,license}`, rename: `${name}.LICENSE` });

const program = {
  entry: {
    belay: 'src/cli/main.ts',
    detached: 'src/app/detached/main.ts',
    action: 'src/action/main.ts',
    index: 'src/index.ts',
    testing: 'src/testing/index.ts',
    touchdesigner: 'src/touchdesigner/index.ts',
    temporal: 'src/fleet/index.ts',
    workflow: 'src/fleet/workflow.ts',
  },
  platform: 'node',
  target: 'node20.19',
  fixedExtension: false,
  dts: true,
  checks: { pluginTimings: false },
  plugins: [quickLoad()],
  outputOptions: { codeSplitting, comments: { jsdoc: false } },
  deps: { alwaysBundle: [...IN_PROGRAM, 'image-size/**'], onlyBundle: IN_PROGRAM },
  copy: ['knowledge', 'touchdesigner', ...IN_PROGRAM.map(licenceOf)],
};

const IN_PAGE = ['preact', 'marked', 'dompurify', 'eventsource-parser'];

/** The page of `belay serve`, whole: it loads nothing from elsewhere. */
const page = {
  entry: { 'web/app': 'web/main.tsx' },
  tsconfig: 'web/tsconfig.json',
  platform: 'browser',
  target: 'es2023',
  dts: false,
  minify: true,
  checks: { pluginTimings: false },
  deps: { alwaysBundle: IN_PAGE, onlyBundle: IN_PAGE, neverBundle: ['node:crypto'] },
  // The page shares pure code with the core, but uses none that hashes.
  treeshake: { moduleSideEffects: 'no-external' },
  copy: [{ from: 'web/static', rename: 'web' }, ...IN_PAGE.map(licenceOf)],
};

export default defineConfig([program, page]);
