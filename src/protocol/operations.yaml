# The routes of the agent protocol, and their examples. `make generate` adds the schemas of the types in
# this folder, and writes docs/openapi.yaml.
openapi: 3.1.0
info:
  title: AgentRun agent protocol
  version: "1"
  summary: What an agent calls to record its work, so that a later attempt carries on from there.
  description: |
    The runtime serves one attempt of one run, on loopback and without authentication. Its address is
    in the agent's `AGENTRUN_URL`.

    - **Bodies** are JSON objects of up to 300 MiB, whatever their content type. An empty body counts
      as `{}`. Unknown fields in a request are refused. Ignore unknown fields in a reply.
    - **Set no short timeout.** A write is answered only once it is in the store, and a call waits
      while the store is down.
    - **After a broken connection or a 503,** send the same body with the same `Idempotency-Key`.
    - **Exit on `"action": "stop"` and on any 409.** After a stop no new step begins and `completeRun`
      is refused, but replays, checkpoints, values, further waits and the results of steps under way
      still work. The exit code does not matter.
    - An unknown path gets 404 `notFound`, and an unknown method 405 `methodNotAllowed` with an `Allow`
      header, both with the usual `Error` body. Each `GET` also answers `HEAD`.
    - In local mode, a request with an `Origin` header, or a `Host` other than `127.0.0.1` or
      `localhost`, gets 400. That keeps web pages out.
    - Limits on text are in bytes of UTF-8, so `maxLength` is exact only for ASCII.
servers:
  - url: "{url}"
    variables:
      url:
        default: http://127.0.0.1:7420
        description: The value of `AGENTRUN_URL`.
security: []
tags:
  - name: run
    description: The run, its checkpoints and the end of an attempt.
  - name: steps
    description: Work whose result is recorded once and replayed from then on.
  - name: waits
    description: Approvals, signals and sleep, during which the run has no pod.
  - name: values
    description: Bytes under keys, for a framework with its own checkpoint model.

paths:
  /v1/run:
    get:
      operationId: getRun
      tags: [run]
      summary: Read the input, the last checkpoint and what is left of the budget
      description: An agent calls this first, to learn where to carry on.
      parameters:
        - name: state
          in: query
          description: If false, the checkpoint's `state` is given as null, which saves sending it.
          schema: {type: boolean, default: true}
      responses:
        "200":
          description: The run as this attempt sees it.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Run"}
              examples:
                resumed:
                  value:
                    runId: orders
                    attempt: 2
                    input: {items: 20}
                    checkpoint: {number: 3, step: item-3, state: {item: 3}}
                    resume: {reason: NodeLost, pausedSeconds: 17}
                    budget: {failures: 6, disruptions: 19, deferrals: 50}
                    draining: false
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/checkpoints:
    post:
      operationId: saveCheckpoint
      tags: [run]
      summary: Save the agent's whole state
      description: Only what changed since the last checkpoint is stored. `getRun` returns the latest.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/CheckpointRequest"}
            examples:
              progress:
                value: {step: item-3, state: {item: 3}, usage: {tokens: 1200}}
      responses:
        "200":
          description: The checkpoint is in the store.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/CheckpointReply"}
              examples:
                saved: {value: {number: 3}}
                savedAndStopped: {value: {number: 4, action: stop}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/steps:
    get:
      operationId: listSteps
      tags: [steps]
      summary: Read the plain steps that were recorded after one
      description: |
        Saves a client a call for each replayed step. An item stands for a `replay` if its key and
        `sent` match; call `beginStep` otherwise. A page has at most 1,000 items and 1 MiB of results.
        It leaves out effects, observations and results over 256 KiB.
      parameters:
        - name: after
          in: query
          required: true
          description: A step's key. The page is empty if that step is not recorded.
          schema: {type: string}
          example: summarise/17
      responses:
        "200":
          description: One page, in the order of recording.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/StepPage"}
              examples:
                page:
                  value: {items: [{key: summarise/18, sent: 74234e98afe7498fb5daf1f36ac2d78a, result: {words: 280}}]}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/steps/begin:
    post:
      operationId: beginStep
      tags: [steps]
      summary: Ask whether a step, an effect or an observation must run
      description: |
        A step is found by its key, so steps may run in parallel and in any order. Nothing is recorded
        about a plain step until it completes. An effect's intent is in the store before `run` is
        answered, and at most 256 effects may be unresolved at once (400).

        For a `reconcile` effect with an unknown outcome, the call waits until the effect's `timeout`
        has passed.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/BeginRequest"}
            examples:
              plain:
                value: {key: summarise/17, input: {page: 17}}
              observation:
                value: {key: price/17, maxAge: 5m}
              effect:
                value: {key: pay/17, input: {cents: 4200}, effect: reconcile, timeout: 30s, uses: [price/17]}
      responses:
        "200":
          description: What to do about the step.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/BeginReply"}
              examples:
                replay: {value: {action: replay, result: {words: 312}}}
                run:
                  value: {action: run, token: 5d1c09be.eyJrZXkiOi4uLn0, idempotencyKey: 3f2a8c1e9b7d40568a1c2e3f4b5d6a70, id: 9c41d07a5be2486f83a1f60c2d7e95b4}
                reconcile:
                  value: {action: reconcile, token: 77e0a1c4.eyJrZXkiOi4uLn0, idempotencyKey: 3f2a8c1e9b7d40568a1c2e3f4b5d6a70, id: 9c41d07a5be2486f83a1f60c2d7e95b4}
                failed:
                  value: {action: failed, id: 9c41d07a5be2486f83a1f60c2d7e95b4, attempt: 1, message: declined, exitCode: null, error: {code: 51}, upheld: false, retried: false}
                absent: {value: {action: absent}}
                stale: {value: {action: stale, keys: [price/17]}}
                stop: {value: {action: stop, message: a person must decide about the effect "pay/17"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/steps/complete:
    post:
      operationId: completeStep
      tags: [steps]
      summary: Record a step's result
      description: After `reconcile`, this says that the effect did happen. It is safe to send again.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/CompleteStepRequest"}
            examples:
              result:
                value: {token: 5d1c09be.eyJrZXkiOi4uLn0, result: {words: 312}, usage: {tokens: 1200}}
      responses:
        "200":
          description: The step has a result in the store.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/CompleteStepReply"}
              examples:
                recorded: {value: {recorded: true}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/steps/fail:
    post:
      operationId: failStep
      tags: [steps]
      summary: Record that a step failed
      description: |
        The attempt goes on, and a plain step may be begun again. If the agent goes on to other work
        instead, later attempts get `failed` from `beginStep`, with this `error`. After `reconcile`, the outcome
        `notApplied` lets the effect run again, and `unknown` escalates the run. It is safe to send again.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/FailStepRequest"}
            examples:
              declined:
                value: {token: 5d1c09be.eyJrZXkiOi4uLn0, message: the card was declined, outcome: notApplied}
      responses:
        "200":
          description: The failure is in the store.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/FailStepReply"}
              examples:
                noted: {value: {}}
                probeCouldNotTell:
                  value: {action: stop, message: a person must decide about the effect "pay/17"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/waits:
    post:
      operationId: waitFor
      tags: [waits]
      summary: Wait for an approval, a signal, a message, children or the end of a sleep
      description: |
        A wait that is not over answers `stop`, and the agent exits at no charge. A later attempt makes
        the same call and gets `resolved`, which is replayed for that key from then on. A sleep with 5 s
        or less to go is waited out in the call. With `spec.linger`, any wait stays in the call for that long first.

        To ask several things at once, make every call before exiting. At most 64 waits may be pending
        (413). It is safe to send again.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/WaitRequest"}
            examples:
              approval:
                value: {key: refund/17, kind: approval, subject: {cents: 4200}, details: The parcel was lost, timeout: 2d}
              signal:
                value: {key: shipped/17, kind: signal}
              sleep:
                value: {key: cool-off/17, kind: sleep, duration: 1h}
              message:
                value: {key: chat, kind: message, number: 1, reply: Hello}
      responses:
        "200":
          description: The answer, or the order to exit.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/WaitReply"}
              examples:
                answered:
                  value: {action: resolved, approved: true, by: ada@example.com, comment: null, value: {limit: 50}}
                slept: {value: {action: resolved}}
                pending: {value: {action: pending}}
                joined:
                  value:
                    action: joined
                    children:
                      - key: chapter/3
                        runId: chapter-3-c2323ae5850b9362
                        phase: Succeeded
                        reason: Completed
                        message: the agent completed the run
                        outputs: {words: 2100}
                        usage: {tokens: 5200}
                stop: {value: {action: stop, message: it waits for the approval "refund/17"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/children:
    post:
      operationId: spawnChild
      tags: [waits]
      summary: Spawn a child run
      description: |
        The run needs `spec.children` (400). A spawn is an effect with the key `child:KEY`: the same call
        gives the same child in every attempt, and one with another input or template is put to a person.
        A spawn beyond `max`, `maxDepth` or the run's budget answers `stop`, and the run escalates.

        A wait of the kind `children` gives the result. It is safe to send again.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/SpawnRequest"}
            examples:
              child:
                value: {key: chapter/3, input: {chapter: 3}, limit: 10}
      responses:
        "200":
          description: The child, or the order to exit.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/SpawnReply"}
              examples:
                spawned: {value: {action: spawned, runId: chapter-3-c2323ae5850b9362}}
                stop: {value: {action: stop, message: spec.children.max (100) is spent}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/values:
    get:
      operationId: listValues
      tags: [values]
      summary: List keys in byte order
      description: While `more` is true, ask again with the last key as `after`. Unknown parameters are refused.
      parameters:
        - name: prefix
          in: query
          description: Only keys that start with this.
          schema: {type: string}
          example: thread/main/
        - name: after
          in: query
          description: The last key of the page before, in either direction.
          schema: {type: string}
        - name: limit
          in: query
          description: The most items on the page.
          schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}
        - name: reverse
          in: query
          description: Lists from the last key to the first.
          schema: {type: boolean, default: false}
        - name: values
          in: query
          description: Adds each value as `base64`. The page then ends once it holds 16 MiB of values.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ValuePage"}
              examples:
                withValues:
                  value: {items: [{key: thread/main/1, size: 2, base64: e30=}], more: false}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
    post:
      operationId: changeValues
      tags: [values]
      summary: Put and delete values, all or nothing
      description: |
        A value is stored as its difference from the key's last value or from a neighbouring key's, so
        give versions of one thing a common prefix.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ValueBatch"}
            examples:
              batch:
                value:
                  puts: [{key: thread/main/2, value: {turn: 2}}, {key: thread/main/blob, base64: AAEC}]
                  deletes: [thread/main/1]
              withCheckpoint:
                value:
                  puts: [{key: thread/main/3, value: {turn: 3}}]
                  checkpoint: {step: turn-3, state: null}
      responses:
        "200":
          description: The changes are in the store.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ValueBatchReply"}
              examples:
                saved: {value: {}}
                withCheckpoint: {value: {number: 3}}
                savedAndStopped: {value: {action: stop}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/values/{key}:
    parameters:
      - name: key
        in: path
        required: true
        description: |
          The value's key. Its slashes may be sent as they are or as `%2F`. HTTP clients tend to drop the
          path segments `.` and `..`; `changeValues` and `listValues` reach such keys too.
        schema: {$ref: "#/components/schemas/Name"}
        example: thread/main/2
    get:
      operationId: getValue
      tags: [values]
      summary: Read a value
      description: A value that was put as JSON comes back as that JSON's text.
      responses:
        "200":
          description: The bytes as they were stored.
          content:
            application/octet-stream:
              schema: {$ref: "#/components/schemas/Bytes"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
    put:
      operationId: putValue
      tags: [values]
      summary: Store a value
      description: A put of the bytes that the key already has writes nothing.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        description: Any bytes, or none.
        content:
          application/octet-stream:
            schema: {$ref: "#/components/schemas/Bytes"}
      responses:
        "200": {$ref: "#/components/responses/ValueSaved"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: deleteValue
      tags: [values]
      summary: Remove a value
      description: Removing a key that has no value succeeds.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      responses:
        "200": {$ref: "#/components/responses/ValueSaved"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/events:
    post:
      operationId: publishEvents
      tags: [run]
      summary: Publish progress events
      description: |
        They join the journal, and count as no progress. Nothing replays them, so work that is done again
        publishes again. Each call is one write to the store: collect small events for a moment first.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PublishRequest"}
            examples:
              progress: {value: {events: [{type: progress, data: {done: 3, of: 10}}]}}
      responses:
        "200":
          description: The events are in the store.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/EmptyReply"}
              examples:
                published: {value: {}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/heartbeat:
    post:
      operationId: heartbeat
      tags: [run]
      summary: Show that the agent is alive
      description: It writes nothing. Only a run with `progressTimeout` needs it, during long steps.
      responses:
        "200":
          description: The attempt may still write.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/HeartbeatReply"}
              examples:
                healthy: {value: {draining: false}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/exit:
    post:
      operationId: saveFinalFiles
      tags: [run]
      summary: Save the files that the agent has ended with
      description: |
        The pod sends this itself once an agent with a workspace has exited, so a client has no need of
        it. The files count only if the run then succeeds. Without a workspace, or once the attempt is
        over, it does nothing.
      responses:
        "200":
          description: The files are in the store.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/EmptyReply"}
              examples:
                saved: {value: {}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/Halted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/complete:
    post:
      operationId: completeRun
      tags: [run]
      summary: Complete the run
      description: |
        The run succeeds whatever happens to the pod afterwards, unless an effect is unresolved or a
        required output is missing. The first `completeRun` or `failAttempt` stands, and the same one is
        safe to send again. The agent then has 10 s to exit.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/CompleteRunRequest"}
            examples:
              outputs: {value: {outputs: {refunded: 4200}}}
      responses:
        "200": {$ref: "#/components/responses/Concluded"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/StoppedOrHalted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/fail:
    post:
      operationId: failAttempt
      tags: [run]
      summary: End the attempt as failed
      description: |
        The class decides what follows, and is ignored after a stop. The first `completeRun` or
        `failAttempt` stands, and the same one is safe to send again. The agent then has 10 s to exit.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/FailAttemptRequest"}
            examples:
              rateLimited: {value: {class: rateLimited, message: 429 from the model, retryAfter: 30}}
      responses:
        "200": {$ref: "#/components/responses/Concluded"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "409": {$ref: "#/components/responses/StoppedOrHalted"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

components:
  parameters:
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: |
        Any text that is new for each call and the same when that call is sent again. With the same key
        and body within an attempt, a checkpoint gets its first number, `beginStep` its first token, and a
        change of values is made once. Without it, a second `beginStep` of an effect finds an unknown outcome.
      schema: {type: string}
      example: 0b1f6c2e-6f0e-4f43-9d53-1c5a7d1e8b90

  # An error's examples are named after the codes that it can have.
  responses:
    ValueSaved:
      description: The change is in the store.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/ValueReply"}
          examples:
            saved: {value: {}}
            savedAndStopped: {value: {action: stop}}
    Concluded:
      description: The agent's last word is in the store, and it should exit.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/EmptyReply"}
          examples:
            recorded: {value: {}}
    BadRequest:
      description: "`badRequest`: the message names the field or the fault. Nothing was changed."
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
          examples:
            badRequest:
              value: {error: {code: badRequest, message: an effect of the kind reconcile needs a timeout}}
    NotFound:
      description: "`notFound`: the key is empty, or `getValue` found no value under it."
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
          examples:
            notFound:
              value: {error: {code: notFound, message: there is no value "thread/main/9"}}
    Halted:
      description: "`fenced` or `journalDamaged`: every further call is refused too, so exit."
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
          examples:
            fenced: {$ref: "#/components/examples/Fenced"}
            journalDamaged: {$ref: "#/components/examples/JournalDamaged"}
    StoppedOrHalted:
      description: "`stopped`, `fenced` or `journalDamaged`: the attempt is over, so exit."
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
          examples:
            stopped:
              value:
                error: {code: stopped, message: this attempt has already completed or failed; the agent should exit}
            fenced: {$ref: "#/components/examples/Fenced"}
            journalDamaged: {$ref: "#/components/examples/JournalDamaged"}
    TooLarge:
      description: "`tooLarge`: the message names the limit. Nothing was changed."
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
          examples:
            tooLarge:
              value: {error: {code: tooLarge, message: key has 600 bytes; the limit is 512 bytes}}
    Unavailable:
      description: "`unavailable`: the runtime or the workspace's container is restarting. Send the call again."
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
          examples:
            unavailable:
              value: {error: {code: unavailable, message: the runtime is restarting}}

  examples:
    Fenced:
      value: {error: {code: fenced, message: attempt 3 has taken over the journal}}
    JournalDamaged:
      value: {error: {code: journalDamaged, message: slot 12 does not match its checksum}}
