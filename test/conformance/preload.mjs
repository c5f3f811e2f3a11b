// Preloaded into the conformance suite, which would listen on every interface, and needs Node 22 for one import.
import dns from 'node:dns';
import { register } from 'node:module';
import { Server } from 'node:net';

const { listen } = Server.prototype;
Server.prototype.listen = function (port, callback) {
  // The suite reads its port at once, and `listen` binds at once only if looking up the host does.
  const { lookup } = dns;
  dns.lookup = (address, options, done = options) =>
    options.all ? done(null, [{ address, family: 4 }]) : done(null, address, 4);
  try {
    return listen.call(this, port, '127.0.0.1', callback);
  } finally {
    dns.lookup = lookup;
  }
};

// No client scenario calls `globSync`, but Node 20 refuses to load a file that imports it.
const dataUrl = (source) => `data:text/javascript,${encodeURIComponent(source)}`;
const fs = dataUrl('export * from "node:fs"; export { default } from "node:fs"; export const globSync = undefined;');
register(
  dataUrl(`export const resolve = (name, context, next) =>
    name === 'fs' && context.parentURL.endsWith('/dist/index.js')
      ? { url: ${JSON.stringify(fs)}, shortCircuit: true }
      : next(name, context);`),
);
