# Each scenario is a program that every client must run with the same result.
#
# program   What the interpreters evaluate. A list is a sequence, and gives its items' values. In an object, the
#           first name says what to do. Anything else stands for itself.
# rests     Where the run comes to rest before its end: the reason, and the decisions that are then made.
# ran       The steps whose functions were called, in any order. A probe shows as "KEY?".
# mayRun    A step that is left out of `ran`: after a timeout, Python cancels it and JavaScript lets it run on.
# outputs   The program's value, if the run succeeds. Otherwise `ends` is its last reason.
# attempts  How each attempt ended. `usage` is what the run has spent.

a recorded step is replayed after a kill, and an interrupted one runs again:
  program: [{ step: a, do: 1 }, { step: b, do: { tries: [{ kill }, 2] } }]
  ran: [a, b, b]
  outputs: [1, 2]

a step runs again with another input:
  program: [{ step: a, input: { attempt }, do: { attempt } }, { step: b, do: { tries: [{ kill }, 0] } }]
  ran: [a, b, a, b]
  outputs: [2, 0]

inner steps are replayed when the step around them failed:
  program: { step: outer, do: [{ step: inner, do: 1 }, { tries: [{ throw: Error }, 2] }] }
  ran: [outer, inner, outer]
  outputs: [1, 2]

an idempotent effect is repeated with the same key:
  program: { effect: pay, kind: idempotent, do: [{ charge }, { tries: [{ kill }, paid] }] }
  ran: [pay, pay]
  outputs: [1, paid]

an effect in doubt goes to a person, who gives its result:
  program: { effect: pay, do: { kill } }
  rests: [{ EffectOutcomeUnknown: [[resolve, --applied, --value, '{"id": 7}']] }]
  ran: [pay]
  outputs: { id: 7 }

an effect that a person says did not happen runs again:
  program: { effect: pay, do: { tries: [{ throw: Error }, paid] } }
  rests: [{ EffectOutcomeUnknown: [[resolve, --not-applied]] }]
  ran: [pay, pay]
  outputs: paid

a probe finds one effect, and lets another run:
  program:
    - { effect: a, kind: reconcile, timeout: 1ms, do: { kill }, probe: found }
    - {
        effect: b,
        kind: reconcile,
        timeout: 1ms,
        do: { tries: [{ kill }, done] },
        probe: { throw: NotApplied },
      }
  ran: [a, "a?", b, "b?", b]
  outputs: [found, done]

a probe is asked again after an outage, and goes to a person if it cannot tell:
  program:
    {
      effect: a,
      kind: reconcile,
      timeout: 1ms,
      do: { kill },
      probe: { tries: [{ throw: Unavailable }, null] },
    }
  ran: [a, "a?", "a?"]
  ends: EffectOutcomeUnknown

an inner effect that was not applied says nothing of the outer one:
  program: { effect: outer, do: { effect: inner, do: { throw: NotApplied } } }
  ran: [outer, inner]
  ends: EffectOutcomeUnknown

an effect with another input diverges:
  program: [{ effect: pay, input: { attempt }, do: paid }, { kill }]
  ran: [pay]
  ends: ReplayDiverged

one effect that is called twice at once happens once:
  program: { all: [&once { effect: pay, do: [{ pause: 20 }, paid] }, *once] }
  ran: [pay]
  outputs: [[null, paid], [null, paid]]

a stale observation is made again before the effect:
  program:
    retryStale:
      - { observation: quote, maxAge: 1s, do: { tries: [1, 2] } }
      - { step: think, do: { pause: 1100 } }
      - { effect: pay, uses: [quote], do: paid }
  ran: [quote, think, quote, pay]
  outputs: [2, null, paid]

approvals are asked together, and a signal and a sleep follow:
  program: [{ approvals: [a, b] }, { signal: go }, { sleep: nap }]
  rests:
    - AwaitingApproval: [[approve, a], [reject, b]]
    - AwaitingSignal: [[signal, go, --value, "[3]"]]
  ran: []
  outputs: [{ a: true, b: false }, [3], null]

a wait is no error to catch, and lets a running effect end:
  program:
    all:
      - { effect: pay, do: [{ mark: paying }, { pause: 200 }, paid] }
      - [{ after: paying }, { try: { approval: ship }, catch: { effect: wrong, do: 0 } }]
  rests: [{ AwaitingApproval: [[approve]] }]
  ran: [pay]
  outputs: [[null, null, paid], [null, true]]

a fallback is kept after an approval:
  program:
    - {
        try: { effect: card, do: { tries: [{ throw: NotApplied }, card] } },
        catch: { effect: wallet, do: wallet },
      }
    - { approval: ship }
  rests: [{ AwaitingApproval: [[approve]] }]
  ran: [card, wallet]
  outputs: [wallet, true]

a fallback is kept when a later step ends the attempt:
  program:
    - { try: { step: a, do: { tries: [{ throw: Error }, a] } }, catch: { effect: b, do: b } }
    - { step: c, do: { tries: [{ throw: Error }, c] } }
  ran: [a, b, c, c]
  outputs: [b, c]

a retry loop replays its rounds:
  program:
    - { try: &flaky { step: a, do: { tries: [{ throw: Error }, 1] } }, catch: [caught, *flaky] }
    - { step: b, do: { tries: [{ kill }, 2] } }
  ran: [a, a, b, b]
  outputs: [[caught, 1], 2]

a step runs again if its handler asks for a retry:
  program:
    try: { step: a, do: { tries: [{ throw: Error }, 1] } }
    catch: { throw: RateLimited }
  ran: [a, a]
  outputs: 1
  attempts: [RateLimited, Completed]

a failure that was compensated goes to a person:
  program:
    - { effect: charge, do: 1 }
    - {
        try: { step: ship, do: { tries: [{ throw: Error }, 1] } },
        catch: { effect: refund, do: 1 },
        rethrow: true,
      }
  ran: [charge, ship, refund]
  ends: ReplayDiverged

a payment beside a failure is no compensation:
  program:
    - { effect: charge, do: 1 }
    - allSettled:
        - { try: { step: a, do: { tries: [{ throw: Error }, 1] } }, catch: { mark: failed }, rethrow: true }
        - [{ step: b, do: { after: failed } }, { effect: pay, do: paid }]
  ran: [charge, a, b, pay, a]
  outputs: [1, [1, [null, paid]]]

a race has the same winner again:
  program:
    - order:
        - { step: slow, do: { after: middle } }
        - [{ step: quick, do: 0 }, { mark: quick }]
        - [{ step: middle, do: { after: quick } }, { mark: middle }]
    - { approval: go }
  rests: [{ AwaitingApproval: [[approve]] }]
  ran: [slow, quick, middle]
  outputs: [[1, 2, 0], true]

a timeout is met again:
  program:
    - {
        within: 300,
        do: { step: slow, do: { tries: [{ pause: 600000 }, quick] } },
        otherwise: { effect: other, do: other },
      }
    - { step: last, do: { tries: [{ kill }, 0] } }
  mayRun: slow
  ran: [other, last, last]
  outputs: [other, 0]

a checkpoint and values are the next attempt's:
  program:
    - { state }
    - { get: k }
    - { put: k, text: v }
    - { checkpoint: one, state: { n: 1 } }
    - { step: a, do: { tries: [{ kill }, 0] } }
  ran: [a, a]
  outputs: [{ n: 1 }, v, null, null, 0]

usage counts once, also that of a failed step:
  program:
    - { step: a, do: { usage: 100 } }
    - { step: b, do: [{ usage: 10 }, { tries: [{ throw: Error }, 0] }] }
  ran: [a, b, b]
  outputs: [null, [null, 0]]
  usage: { tokens: 120 }

each failure class reaches the run:
  program:
    step: a
    do:
      {
        tries:
          [
            { throw: ContextOverflow },
            { throw: Unavailable },
            { throw: PermissionMissing },
            { throw: Final },
          ],
      }
  rests: [{ PermissionMissing: [[retry]] }]
  ran: [a, a, a, a]
  ends: AgentFailed

an exit inside a step is no success:
  program: { step: a, do: { tries: [{ exit }, 1] } }
  ran: [a, a]
  outputs: 1

SIGTERM lets an effect end, and begins nothing more:
  program: [{ effect: pay, do: [{ terminate }, { pause: 100 }] }, { step: a, do: { attempt } }]
  ran: [pay, a]
  outputs: [[null, null], 2]
