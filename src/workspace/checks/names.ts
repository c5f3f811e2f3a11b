// Recognises the files that are *checks* as a whole (tests, test settings, check scripts) by each language's usual
// names and folders. Paths are relative to the workspace, with forward slashes.

import { posix } from 'node:path';
import picomatch from 'picomatch';

const globs = (patterns: string[], nocase = false): ((path: string) => boolean) => {
  let matches: picomatch.Matcher | undefined;
  return (path) => {
    matches ??= picomatch(patterns, { dot: true, nocase });
    return matches(path);
  };
};
const anywhere = (...patterns: string[]): string[] => patterns.map((pattern) => `**/${pattern}`);

const JS = '{js,cjs,mjs,jsx,ts,cts,mts,tsx}';
const SHELL = '{sh,bash,zsh,ps1,bat,cmd}';

const isInstalled = globs(anywhere('{node_modules,.venv,site-packages,__pycache__,.pytest_cache,.git}/**'));
/** Maven and Gradle keep the program here, whatever its packages and classes are called. Electron's `src/main` has tests. */
const isJvmProgram = globs(anywhere('src/main/{java,kotlin,groovy,scala,resources}/**'));

const isInTestFolder = globs(
  [
    ...anywhere(
      '{test,tests,__tests__,e2e,cypress,testdata,test[-_]data,__snapshots__,__fixtures__,__mocks__}/**/*',
      '{unit,integration,functional,acceptance}{,-,_}{test,tests}/**/*',
      '*.{,unit,integration}tests/**/*.{cs,fs,vb}',
      'src/{it,testFixtures,androidTest}/**/*',
    ),
    // Deeper down, these names are as likely to be parts of the program.
    '{fixtures,golden,snapshots}/**/*',
    `{spec,specs}/**/*.{${JS},py,rb}`,
  ],
  true,
);
const hasTestName = globs(
  anywhere(
    `{test,tests,test-*,*-test,*_test,*.test,*.spec,*_spec,*.cy,*.test-d,*.e2e,*.e2e-spec}.${JS}`,
    '{test,tests,test_*,*_test,*_tests}.{py,c,cc,cpp}',
    '*_test.{go,rb,exs,dart}',
    '*_spec.rb',
    '{test,tests,*_test,*_tests}.rs',
    '{Test[A-Z]*,*Test,*Tests,*TestCase,*[a-z]IT}.{java,kt,groovy,scala}',
    '*{Test,Tests}.{cs,php,swift}',
    '*.bats',
  ),
);
const isSnapshot = globs(
  anywhere(
    '*.{snap,snapshot,ambr,golden,expected}',
    '*.{golden,approved,expected}.*',
    'expected{,[-_]*}.{txt,out,json,csv}',
  ),
);

/** A test, or the data, helpers and snapshots that go with one. */
export function isTest(path: string): boolean {
  if (isInstalled(path) || isJvmProgram(path)) return false;
  return isInTestFolder(path) || hasTestName(path) || isSnapshot(path);
}

/** Whether an added test can keep the others from running: Go's `TestMain` and `init`, and `.only` in JavaScript. */
export function canSkipOtherTests(text: string): boolean {
  return /^func (?:TestMain|init)\(|^\s*(?:describe|it|test|suite|context)\.only\b/m.test(text);
}

const SCRIPT = '{,run,run[-_]}{check,checks,test,tests,verify,ci,smoke}';
const isShellCheck = globs(anywhere(`{${SCRIPT},lint}{,[-_]*}.${SHELL}`, `*[-_.]{check,test,tests}.${SHELL}`), true);
const mayBeCheck = globs(
  anywhere(`${SCRIPT}{,[-_]*}{,.${JS},.py,.rb,.pl}`, '{ci,.ci,checks}/**/*', '{gradlew,mvnw}{,.bat,.cmd}'),
  true,
);

export const mayBeCheckScript = (path: string): boolean => isShellCheck(path) || mayBeCheck(path);

/** A name like `verify.js` could be part of the program, so a non-shell script counts only if the command runs it. */
export function isCheckScript(path: string, words: ReadonlySet<string>): boolean {
  if (isInstalled(path)) return false;
  return isShellCheck(path) || (mayBeCheck(path) && [...words].some((word) => refersToFile(word, path)));
}

/** Whether a word of a command means this file, from whichever folder the command runs in. */
export function refersToFile(word: string, path: string): boolean {
  const given = posix.normalize(word.replaceAll('\\', '/').replace(/::.*/, '')).replace(/^(\.\.\/|\$[^/]*\/|\/)+/, '');
  return `/${path}`.endsWith(`/${given}`) || given.endsWith(`/${path}`);
}

const isTestSettings = globs([
  ...anywhere(
    `{jest,vitest,ava,playwright,cypress,karma,wdio,web-test-runner,nyc}.{,*.}{config,conf,setup,workspace}{,.*}.{${JS},json}`,
    `{setupTests,test-setup}.${JS}`,
    '{.mocharc,.nycrc,.c8rc,.taprc}{,.*}',
    '{mocha.opts,jasmine.json,node.config.json}',
    '{conftest.py,noxfile.py,tox.ini,.coveragerc}',
    '{,.}pytest.{ini,toml}',
    '{nextest.toml,junit-platform.properties,testng.xml,.rspec,phpunit.xml,phpunit.xml.dist}',
  ),
  // These are loaded implicitly: Jest's mocks of packages, and modules that `python -m` finds before the real runner.
  '__mocks__/**/*',
  '{pytest,unittest,sitecustomize}.py',
  '{pytest,unittest}/__{init,main}__.py',
]);

/** A file that holds nothing but a test runner's settings. Even a new one can skip the tests that were there. */
export const isRunnerSettings = (path: string): boolean =>
  isStandIn(path) || (!isInstalled(path) && isTestSettings(path));

/** A package script finds these before the system's own programs. */
export const isStandIn = (path: string): boolean =>
  /(^|\/)node_modules\/\.bin\/(node|npm|npx|sh|bash)(\.cmd)?$/.test(path);

export const isInPackage = (path: string): boolean => /(^|\/)(node_modules|site-packages)\/[^.]/.test(path);
