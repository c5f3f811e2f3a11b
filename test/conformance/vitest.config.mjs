import { defineConfig } from 'vitest/config';

// These checks install the MCP project's conformance suite from npm, so they are no part of `npm test`.
export default defineConfig({
  test: {
    include: ['test/conformance/*.check.ts'],
    globalSetup: ['test/support/build-folder.ts'],
    reporters: ['verbose'],
    testTimeout: 120_000,
  },
});
