// scripted.js MODE. It says "ready", and in mode `nest` then its own backtrace.
const fs = require("fs");
const vm = require("vm");
const { Worker, isMainThread } = require("worker_threads");

function say(text) {
  fs.writeSync(1, text + "\n");
}

function rest() {
  Error.stackTraceLimit = 100;
  Error.prepareStackTrace = (_, calls) => calls.map((c) => [c.getFunctionName(), c.getFileName(), c.getLineNumber()]);
  say("ready\n" + JSON.stringify(new Error().stack)); Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}

function leaf(last) {
  if (last) rest();
  return 1;
}

function compiled(last) {
  let total = 0;
  for (const item of [1, 2])
    total += leaf(last) + item;
  return total;
}

class Cart {
  total(last) {
    return [1].map(function each(item) {
      return item + compiled(last);
    });
  }
}

function nest() {
  for (let i = 0; i < 300000; ++i) new Cart().total(false);
  new Cart().total(true);
}

function square(x) {
  return Math.sqrt(x * x + 1) * Math.sqrt(x + 2);
}

function sum() {
  let total = 0;
  for (let i = 0; i < 1e6; ++i) total += square(i);
  return total;
}

function fib(n) {
  return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

function work() {
  const words = Array.from({ length: 500 }, (_, i) => ((i * 2654435761) % 1e9).toString(36));
  words.sort((a, b) => (a < b ? -1 : 1));
  JSON.parse(JSON.stringify(words.filter((word) => /[a-c]{2}/.test(word))));
  return fib(20);
}

function churn(i) {
  const source = `function inner${i}(n) { let t = []; for (let k = 0; k < n; ++k) t = [k, t.length]; return t; }
    function outer${i}() { for (let k = 0; k < 200; ++k) inner${i}(1000); } outer${i}();`;
  vm.runInThisContext(`(function () { ${source} })()`, `gen${i}.js`);
  if (i % 20 == 0) gc();
}

function repeat(step, i) {
  step(i);
  setImmediate(repeat, step, i + 1);
}

const mode = isMainThread ? process.argv[2] : "work";
if (mode == "nest") nest();
if (mode == "worker") new Worker(__filename);
else repeat({ work, churn, sum }[mode], 0);
if (mode != "worker") say("ready");
