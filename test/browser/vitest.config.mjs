import { defineConfig } from 'vitest/config';

// These checks need Chromium, so they are no part of `npm test`.
export default defineConfig({
  test: {
    include: ['test/browser/*.check.ts'],
    globalSetup: ['test/support/build-folder.ts'],
    // The tests spend much of their time waiting for a server or a page.
    maxWorkers: 2,
    testTimeout: 180_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000, interval: 25 } },
  },
});
