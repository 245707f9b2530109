// shop.js HANDLER PORT [UPSTREAM]: a server with a known fault, or none. It says "ready".
const { execSync } = require("child_process");
const crypto = require("crypto");
const fs = require("fs");
const http = require("http");
const { Worker } = require("worker_threads");

const [mode, port, behind] = process.argv.slice(2);
const handlers = {
  validateEmail() {
    return /^(a+)+@/.test("a".repeat(60));
  },
  convertImage() {
    execSync("sleep 600");
  },
  hashPassword() {
    crypto.pbkdf2Sync("secret", "salt", 2e9, 64, "sha512");
  },
  loadSettings() {
    execSync("mkfifo settings");
    fs.readFileSync("settings");
  },
  fetchPrice() {
    return new Promise((resolve) => http.get(`http://127.0.0.1:${behind}/`, resolve));
  },
  litter() {
    // Or V8 may learn to spare itself half of the collecting.
    require("v8").setFlagsFromString("--no-allocation-site-pretenuring");
    const kept = [];
    for (let i = 0; ; ++i) kept[i % 100000] = { list: [i], text: "item" + i };
  },
  render() {
    return crypto.pbkdf2Sync("secret", "salt", 2000, 64, "sha512");
  },
};

if (behind == "workers") {
  const body = "setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0))";
  for (let i = 0; i < 2; ++i) new Worker(body, { eval: true });
}
http
  .createServer(async (request, response) => {
    await handlers[mode]();
    response.end();
  })
  .listen(port, "127.0.0.1", () => console.log("ready"));
