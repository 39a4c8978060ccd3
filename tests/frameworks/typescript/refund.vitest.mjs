import { approval, effect, sleep } from "agentrun-client";
import { testRun } from "agentrun-client/testing";
import { expect, test, vi } from "vitest";

test("an approved refund is paid once, under mocks and fake timers", async () => {
  vi.useFakeTimers();
  const sendMoney = vi.fn(async () => ({ receipt: "r-1" }));
  const pay = effect((order) => `refund/${order}`, sendMoney);
  const main = async (order) => {
    if (!(await approval(`refund/${order}`))) return {};
    await sleep("cool-off", "3d");
    return pay(order);
  };
  const run = await testRun(main, { input: 17, approve: "refund/*", crashAfter: "refund/17" });
  expect(run.outputs).toEqual({ receipt: "r-1" });
  expect(sendMoney).toHaveBeenCalledOnce();
}, 120_000);
