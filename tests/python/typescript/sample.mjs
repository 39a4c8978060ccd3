// What sample-1.json holds. Neither may change.

export class Money {
  #cents;

  constructor(cents) {
    this.#cents = cents;
  }

  get cents() {
    return this.#cents;
  }
}

class Declined extends Error {
  code = 51;
}

export const sampleError = () => new Declined("declined", { cause: new RangeError("over the limit") });

export function sampleValue() {
  const [twice, loop] = [{ n: 1 }, {}];
  loop.loop = loop;
  return {
    json: [null, true, 1.5, "text"],
    nothing: undefined,
    numbers: [Number.NaN, -Infinity, -0, 2 ** 60, 2n ** 70n],
    half: "😀".slice(0, 1),
    objects: [new Date(86_400_000), /a+/gi, new URL("http://127.0.0.1/a"), new Set([1, "1"])],
    bytes: [
      Buffer.from("hi"),
      new Uint8Array([1, 2, 3]).subarray(1),
      new Float32Array([0.5]),
      new ArrayBuffer(2),
    ],
    names: [
      { $js: "undefined" },
      JSON.parse('{"__proto__": 1}'),
      Object.assign(Object.create(null), { a: 1 }),
    ],
    money: new Money(4050n),
    shared: [twice, new Map([["same", twice]])],
    loop,
  };
}
