import { once } from "node:events";
import { createServer } from "node:http";
import { testRun } from "agentrun-client/testing";

export { setTimeout as pause } from "node:timers/promises";

export const keys = (calls) => calls.map((call) => call.key);
export const reasons = ({ status }) => status.attempts.map((attempt) => attempt.reason);

/** A promise, and the function that resolves it. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return [opened, open];
}

/** Runs an agent whose first attempt waits at `approval("go")`, so that the second replays it up to there. */
export const resumed = (agent, options) => testRun(agent, { approve: "go", ...options });

/** Runs an agent that must escalate as a permanent failure, and gives the message. */
export async function refusal(agent, options) {
  return (await testRun(agent, { expect: "PermanentFailure", ...options })).status.message;
}

/** The command of an agent in a process of its own. Its source has the client as `agentrun`, and `isFirst`. */
export function program(source) {
  const preamble = `const agentrun = require(${JSON.stringify(new URL("../../../sdk/typescript/dist/node", import.meta.url).pathname)});
    const pause = require("node:timers/promises").setTimeout, isFirst = process.env.AGENTRUN_ATTEMPT === "1";`;
  return [process.execPath, "-e", preamble + source];
}

/** Serves HTTP on loopback until the test ends, and gives the URL. */
export async function serve(context, respond) {
  const server = createServer(async (request, response) => {
    respond(request, response, Buffer.concat(await request.toArray()).toString());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
