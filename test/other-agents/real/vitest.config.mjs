import { defineConfig } from 'vitest/config';

// Started by run.mjs, which installs the agents and takes the network away.
export default defineConfig({
  test: {
    include: ['test/other-agents/real/*.check.ts'],
    globalSetup: ['test/support/build-folder.ts'],
    setupFiles: ['test/support/clean-environment.ts'],
    reporters: ['verbose'],
    testTimeout: 600_000,
  },
});
