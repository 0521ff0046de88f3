// Calls functions of the user's, in the sandbox. It is the other end of a `LastingWorker`, which keeps the time.
const fs = require("node:fs");
const path = require("node:path");
const readline = require("node:readline");
const { pathToFileURL } = require("node:url");

const send = process.stdout.write.bind(process.stdout);
process.stdout.write = () => true; // What a function prints must not pass for a result.
process.on("uncaughtException", () => {});

function inline(source) {
  const code = source.trim().replace(/;+$/, "");
  const bodies = code.includes("\n") ? [code] : [`return ${code}`];
  // One line may declare names first. Its value is then what follows one of its semicolons.
  for (let end = code.lastIndexOf(";"); end > 0; end = code.lastIndexOf(";", end - 1)) {
    if (!code.includes("\n")) bodies.push(`${code.slice(0, end)}; return ${code.slice(end + 1)}`);
  }
  for (const body of bodies) {
    try {
      return new Function("output", "context", body);
    } catch {}
  }
  return new Function("output", "context", code);
}

async function find(folder, call) {
  if (!call.path) return inline(call.source);
  const module = await import(pathToFileURL(path.join(folder, call.path)));
  const name = call.function;
  const found = name ? (module[name] ?? module.default?.[name]) : (module.default?.default ?? module.default);
  if (typeof found !== "function") throw new Error(`${call.path} exports no function ${name}`);
  return found;
}

const loaded = new Map();

// Returns JSON, since writing a function's value may fail too.
async function resultOf(folder, call) {
  const key = [folder, call.path, call.function, call.source].join("\0");
  try {
    if (!loaded.has(key)) loaded.set(key, await find(folder, call));
    const value = call.arguments && (await loaded.get(key)(...call.arguments));
    return JSON.stringify({ value });
  } catch (error) {
    return JSON.stringify({ error: String(error) });
  }
}

const folders = new Set();

// It answers null until it has been sent the files.
async function answer({ folder, files, calls }) {
  if (files) {
    fs.mkdirSync(folder, { recursive: true });
    for (const [name, text] of Object.entries(files)) {
      fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
      fs.writeFileSync(path.join(folder, name), text);
    }
    folders.add(folder);
  }
  if (!folders.has(folder)) return "null";
  const results = [];
  for (const call of calls) {
    if (process.cwd() !== folder) process.chdir(folder);
    results.push(await resultOf(folder, call));
  }
  return `[${results}]`;
}

readline
  .createInterface({ input: process.stdin })
  .on("line", async (line) => send(`["value",${await answer(JSON.parse(line).request)}]\n`))
  .on("close", () => process.exit(0));
send("\n");
