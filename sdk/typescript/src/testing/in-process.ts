// Runs each attempt of an agent in the test's own process, for the `agentrun attach` that stands in for it.

import { once } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { Attempt } from "../attempt/attempt.js";
import { propertyOf } from "../base/errors.js";
import { chainOf } from "../failures/stored-errors.js";
import { type Main, supervise } from "../supervise.js";

/** Sets the variables in which the attempt's environment differs. Returns what restores them. */
function adopt(environment: Record<string, string>): () => void {
  const changed = Object.entries(environment).filter(([name, value]) => process.env[name] !== value);
  const before = changed.map(([name]) => [name, process.env[name]] as const);
  Object.assign(process.env, Object.fromEntries(changed));
  return () => {
    for (const [name, value] of before) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
  };
}

async function serveAttempt(socket: Socket, line: string, main: Main): Promise<void> {
  const environment: Record<string, string> = JSON.parse(line);
  const attempt = new Attempt(environment.AGENTRUN_URL ?? "", environment);
  if (socket.destroyed) return;
  socket.on("close", () => attempt.cutOff());
  const restore = adopt(environment);
  const code = await supervise(attempt, main).finally(restore);
  const failedAssertion = chainOf(attempt.failure?.error).find(
    (it) => propertyOf(it, "name") === "AssertionError",
  );
  if (failedAssertion) throw failedAssertion;
  socket.end(`${code}\n`);
}

/** Serves one attempt after another. `onError` gets an assertion that failed inside the agent. */
export async function listen(path: string, main: Main, onError: (error: unknown) => void): Promise<Server> {
  let last = Promise.resolve();
  const server = createServer((socket) => {
    // A killed attempt resets its connection.
    const ignore = () => {};
    socket.on("error", ignore);
    createInterface(socket)
      .on("error", ignore)
      .once("line", (line) => {
        last = last.then(() => serveAttempt(socket, line, main)).catch(onError);
      });
  });
  await once(server.listen(path), "listening");
  return server;
}
