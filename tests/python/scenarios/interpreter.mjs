// Evaluates the run's input, a program of scenarios.yaml, with the TypeScript client.

import { appendFileSync, readFileSync } from "node:fs";
import { setTimeout as pause } from "node:timers/promises";
import * as agentrun from "agentrun-client";

/** Appends a line, and gives all lines. */
function note(file, line) {
  appendFileSync(file, `${line}\n`);
  return readFileSync(file, "utf8").trim().split("\n");
}

async function callStep(key, it, tries) {
  const counted = (name, program) => () =>
    evaluate(program, note("ran", name).filter((line) => line === name).length);
  const options = Object.entries(it).filter(([name]) => ["kind", "timeout", "uses", "maxAge"].includes(name));
  if ("probe" in it) options.push(["probe", counted(`${key}?`, it.probe)]);
  const defined = Reflect.get(agentrun, it.verb)(() => key, counted(key, it.do), {
    ...Object.fromEntries(options),
    shared: true,
  });
  return defined("input" in it ? await evaluate(it.input, tries) : null);
}

const verbs = {
  step: callStep,
  effect: callStep,
  observation: callStep,
  tries: (each, _, tries) => evaluate(each[tries - 1], tries),
  async try(program, it, tries) {
    try {
      return await evaluate(program, tries);
    } catch (error) {
      const value = await evaluate(it.catch, tries);
      if (it.rethrow) throw error;
      return value;
    }
  },
  async within(milliseconds, it, tries) {
    const late = Symbol();
    const first = await Promise.race([evaluate(it.do, tries), pause(milliseconds, late)]);
    return first === late ? evaluate(it.otherwise, tries) : first;
  },
  all: (branches, _, tries) => Promise.all(branches.map((branch) => evaluate(branch, tries))),
  async allSettled(branches, _, tries) {
    const running = branches.map((branch) => evaluate(branch, tries));
    await Promise.allSettled(running);
    return Promise.all(running);
  },
  async order(branches, _, tries) {
    const ended = [];
    await Promise.all(branches.map((branch, index) => evaluate(branch, tries).then(() => ended.push(index))));
    return ended;
  },
  retryStale: (program, _, tries) => agentrun.retryStale(() => evaluate(program, tries)),
  throw(name) {
    throw new (name === "Error" ? Error : Reflect.get(agentrun, name))("scripted");
  },
  charge: () => new Set(note("charges", agentrun.idempotencyKey())).size,
  approval: (key) => agentrun.approval(key),
  approvals: (keys) => agentrun.approvals(Object.fromEntries(keys.map((key) => [key, null]))),
  signal: (key) => agentrun.signal(key),
  attempt: async () => (await agentrun.info()).attempt,
  state: () => agentrun.state(),
  get: async (key) => (await agentrun.values.get(key))?.toString(),
  put: async (key, it) => void (await agentrun.values.write({ puts: { [key]: Buffer.from(it.text) } })),
  checkpoint: async (name, it) => void (await agentrun.checkpoint(name, it.state)),
  usage: (tokens) => agentrun.usage({ tokens }),
  sleep: (key) => agentrun.sleep(key, "10ms"),
  mark: (name) => void note("marks", name),
  async after(name) {
    while (!note("marks", "").includes(name)) await pause(10);
  },
  pause: (milliseconds) => pause(milliseconds),
  kill: () => void process.kill(process.pid, "SIGKILL"),
  terminate: () => void process.kill(process.pid, "SIGTERM"),
  exit: () => process.exit(0),
};

/** `tries` is how often the enclosing step has been run, in all attempts. */
async function evaluate(it, tries = 0) {
  if (!Array.isArray(it)) return it?.verb ? ((await verbs[it.verb](it[it.verb], it, tries)) ?? null) : it;
  const results = [];
  for (const item of it) results.push(await evaluate(item, tries));
  return results;
}

await agentrun.run(async (program) => ({ value: await evaluate(program) }));
