# Generated from src/protocol by `make generate`.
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

  schemas:
    AbsentStep:
      description: The reply to `peek` when there is no result to replay.
      properties:
        action:
          enum:
          - absent
          type: string
      required:
      - action
      type: object
    Base64:
      contentEncoding: base64
      description: Bytes in standard base64, with padding.
      type: string
    BatchCheckpoint:
      additionalProperties: false
      description: >-
        A checkpoint in the batch's own commit, after its changes, so that a rewind to
        it keeps them.
      properties:
        state:
          description: Any JSON, as for `saveCheckpoint`.
        step:
          $ref: "#/components/schemas/Name"
      required:
      - step
      - state
      type: object
    BeginReply:
      description: What to do about a step.
      discriminator:
        mapping:
          absent: "#/components/schemas/AbsentStep"
          failed: "#/components/schemas/FailedStep"
          reconcile: "#/components/schemas/ReconcileStep"
          replay: "#/components/schemas/ReplayStep"
          run: "#/components/schemas/RunStep"
          stale: "#/components/schemas/StaleStep"
          stop: "#/components/schemas/Stop"
        propertyName: action
      oneOf:
      - $ref: "#/components/schemas/ReplayStep"
      - $ref: "#/components/schemas/RunStep"
      - $ref: "#/components/schemas/ReconcileStep"
      - $ref: "#/components/schemas/FailedStep"
      - $ref: "#/components/schemas/AbsentStep"
      - $ref: "#/components/schemas/StaleStep"
      - $ref: "#/components/schemas/Stop"
    BeginRequest:
      additionalProperties: false
      description: A plain step, an effect (with `effect`) or an observation (with `maxAge`).
      properties:
        answers:
          description: >-
            The failures that an effect is a fallback or a compensation for. Only for an
            effect.
          items:
            $ref: "#/components/schemas/TryId"
          maxItems: 64
          type: array
        cannotReplay:
          $ref: "#/components/schemas/TryId"
          description: The client has just got `failed` with this id, and cannot make that error.
        diverged:
          $ref: "#/components/schemas/TryId"
          description: >-
            The agent needs more of this replayed failure than was recorded. The run
            escalates.
        effect:
          $ref: "#/components/schemas/EffectKind"
        follows:
          description: >-
            Those of `answers` that came before the effect in its own thread or task. Only
            for an effect.
          items:
            $ref: "#/components/schemas/TryId"
          maxItems: 64
          type: array
        idempotentFor:
          $ref: "#/components/schemas/Duration"
          description: >-
            How long the provider remembers an idempotency key. Only for an `idempotent`
            effect.
        input:
          description: |-
            Any JSON that the result depends on, up to 8 MiB and 128 levels deep. White space, key order
            and string escapes do not count; `1` and `1.0` differ. With another input a plain step runs
            again, and an effect that has happened escalates the run.
        key:
          $ref: "#/components/schemas/Name"
        maxAge:
          $ref: "#/components/schemas/Duration"
          description: The result is replayed only while it is younger than this. Not for an effect.
        outruns:
          additionalProperties: false
          description: The steps under way that the agent has stopped waiting for. Only for an effect.
          properties:
            keys:
              description: Their keys.
              items:
                $ref: "#/components/schemas/Name"
              maxItems: 64
              type: array
            within:
              description: >-
                How many seconds a resumed agent may take from calling one of them to the
                effect.
              format: double
              type: number
          required:
          - keys
          - within
          type: object
        peek:
          description: Begins nothing. The reply is `replay` or `absent`.
          type: boolean
        sensitive:
          description: |-
            Keeps the input out of the journal and the run's status, and from then on the agent's output out of
            the status too.
          type: boolean
        shown:
          description: |-
            Any JSON that people are shown in place of `input`, such as the same without its secrets. It has no
            bearing on replay.
        task:
          $ref: "#/components/schemas/Name"
          description: >-
            Likewise, a framework's name for the task that calls it, if it skips finished
            tasks on a resume.
        timeout:
          $ref: "#/components/schemas/Duration"
          description: The longest that the effect can take. A `reconcile` effect requires it.
        uses:
          description: The recorded observations behind an effect. Only for an effect.
          items:
            $ref: "#/components/schemas/Name"
          maxItems: 64
          type: array
        watch:
          description: Asks for a `watchPort`, so that the step fails if its process is killed.
          type: boolean
        within:
          $ref: "#/components/schemas/TryId"
          description: >-
            The `id` of the step around this one. A failure is replayed only for a call
            from the same place.
      required:
      - key
      type: object
    Budget:
      description: What is left to spend. Time and usage appear only if they are limited.
      properties:
        activeSeconds:
          description: Time with a running agent.
          format: int64
          minimum: 0
          type: integer
        deadlineSeconds:
          description: Time until the deadline.
          format: int64
          minimum: 0
          type: integer
        deferrals:
          description: Restarts in a row without progress.
          minimum: 0
          type: integer
        disruptions:
          description: Retries after lost nodes and evicted or deleted pods.
          minimum: 0
          type: integer
        failures:
          description: Retries after the agent's own failures.
          minimum: 0
          type: integer
        usage:
          additionalProperties:
            format: double
            minimum: 0
            type: number
          description: The rest of each limited counter.
          type: object
      required:
      - failures
      - disruptions
      - deferrals
      type: object
    Bytes:
      description: Any bytes, up to 300 MiB.
      format: binary
      type: string
    Checkpoint:
      description: A saved state.
      properties:
        number:
          $ref: "#/components/schemas/CheckpointNumber"
        state:
          description: The state as it was sent, byte for byte.
        step:
          $ref: "#/components/schemas/Name"
      required:
      - number
      - step
      - state
      type: object
    CheckpointNumber:
      description: Counts from 1, and is never used twice, even after a rewind.
      format: int64
      minimum: 1
      type: integer
    CheckpointReply:
      description: A checkpoint that is in the store.
      properties:
        action:
          $ref: "#/components/schemas/StopAction"
        number:
          $ref: "#/components/schemas/CheckpointNumber"
      required:
      - number
      type: object
    CheckpointRequest:
      additionalProperties: false
      description: A state to save.
      properties:
        state:
          description: Any JSON. It comes back byte for byte, with its key order and big integers.
        step:
          $ref: "#/components/schemas/Name"
        usage:
          $ref: "#/components/schemas/Usage"
      required:
      - step
      - state
      type: object
    ChildBudget:
      additionalProperties: false
      description: A child's `spec.budget`, as far as it is taken from its parent's.
      properties:
        activeTime:
          $ref: "#/components/schemas/Duration"
        usage:
          $ref: "#/components/schemas/Usage"
      type: object
    ChildResult:
      description: How a child has ended.
      properties:
        key:
          $ref: "#/components/schemas/Name"
        message:
          description: The cause, for a person.
          type: string
        outputs:
          description: What it gave to `complete`, byte for byte, or null.
        phase:
          description: "`Succeeded`, `Failed` or `Cancelled`. A child that is escalated has not ended."
          type: string
        reason:
          description: The reason in its status.
          type: string
        runId:
          description: The child's run id.
          type: string
        usage:
          additionalProperties:
            format: double
            minimum: 0
            type: number
          description: What it and its own children have used.
          type: object
      required:
      - key
      - runId
      - phase
      - reason
      - message
      - outputs
      - usage
      type: object
    CompleteRunRequest:
      additionalProperties: false
      description: The run's result.
      properties:
        outputs:
          description: |-
            Any JSON. Up to 64 KiB goes into the run's status, and may be 32 levels deep, with integers that fit
            64 bits. More is kept in the journal.
      type: object
    CompleteStepReply:
      description: Whether this result is the one that is replayed.
      properties:
        recorded:
          description: False if another run of the step completed first. Begin again to get its result.
          type: boolean
      required:
      - recorded
      type: object
    CompleteStepRequest:
      additionalProperties: false
      description: A step's result.
      properties:
        note:
          description: Any JSON of up to 8 KiB about how to replay the result. It comes back with that.
        result:
          description: Any JSON, null if absent. It is replayed byte for byte.
        token:
          $ref: "#/components/schemas/Token"
        usage:
          $ref: "#/components/schemas/Usage"
      required:
      - token
      type: object
    Draining:
      description: >-
        True once the pod is being terminated. Writes still work during the grace
        period.
      type: boolean
    Duration:
      description: >-
        Text such as `90s`, `1m30s`, `1.5h` or `7d`, or a number of seconds. At most
        100 years.
      examples:
      - 90s
      - 1.5
      oneOf:
      - minLength: 1
        type: string
      - format: double
        maximum: 3153600000
        minimum: 0
        type: number
    EffectKey:
      description: |-
        The idempotency key to send to the provider. It is the same in every attempt for one journal, key
        and input.
      pattern: ^[0-9a-f]{32}$
      type: string
    EffectKind:
      description: |-
        Makes the step an effect, and decides what follows an unknown outcome.

        - `idempotent`: it runs again with the same idempotency key.
        - `reconcile`: the agent is asked to find out whether it happened.
        - `once`: the run escalates.
      enum:
      - idempotent
      - reconcile
      - once
      type: string
    EmptyReply:
      description: An object with no fields.
      properties: {}
      type: object
    Error:
      description: The body of every reply other than a 200.
      properties:
        error:
          $ref: "#/components/schemas/ErrorDetail"
      required:
      - error
      type: object
    ErrorCode:
      description: |-
        What a client goes by.

        - `badRequest` (400), `notFound` (404), `methodNotAllowed` (405), `tooLarge` (413): the call is wrong.
        - `stopped` (409): the attempt was stopped, or has ended in another way.
        - `fenced` (409): the attempt may no longer write.
        - `journalDamaged` (409): the run is being escalated.
        - `unavailable` (503): send the call again.
      enum:
      - badRequest
      - notFound
      - methodNotAllowed
      - stopped
      - fenced
      - journalDamaged
      - tooLarge
      - unavailable
      type: string
    ErrorDetail:
      description: Why a call was refused.
      properties:
        code:
          $ref: "#/components/schemas/ErrorCode"
        message:
          description: The cause, for a person. Its wording may change.
          type: string
      required:
      - code
      - message
      type: object
    Event:
      additionalProperties: false
      description: Something to tell those who follow the run.
      properties:
        data:
          description: Any JSON of up to 64 KiB, null if absent.
        type:
          $ref: "#/components/schemas/Name"
      required:
      - type
      type: object
    FailAttemptRequest:
      additionalProperties: false
      description: An attempt's failure.
      properties:
        class:
          $ref: "#/components/schemas/FailureClass"
        compensated:
          description: >-
            The same, for failures that the agent first answered with an effect. At most
            1,000 with `retry`.
          items:
            $ref: "#/components/schemas/TryId"
          maxItems: 1000
          type: array
        message:
          description: The cause, which is cut to 1,000 bytes.
          type: string
        retry:
          description: >-
            The failures of steps that have ended the attempt. The next one runs these
            steps again.
          items:
            $ref: "#/components/schemas/TryId"
          maxItems: 1000
          type: array
        retryAfter:
          $ref: "#/components/schemas/Duration"
          description: Replaces the backoff before the next attempt.
        revisits:
          description: |-
            The keys of effects, outside any step, that began after a failure in `retry`. An attempt that leaves one
            out shows that it was a compensation, and its `complete` escalates the run.
          items:
            $ref: "#/components/schemas/Name"
          maxItems: 64
          type: array
      required:
      - class
      type: object
    FailStepReply:
      description: Empty, unless the call has put a question to a person.
      properties:
        action:
          $ref: "#/components/schemas/StopAction"
        message:
          description: Why the attempt was stopped.
          type: string
      type: object
    FailStepRequest:
      additionalProperties: false
      description: A step's failure.
      properties:
        error:
          description: |-
            Any JSON, up to 1 MiB, from which the client can make the failure again. After `reconcile`, it says
            that the probe's error went to the agent, and the run does not escalate.
        exitCode:
          description: The code that the agent will exit with if this failure ends it.
          format: int32
          type: integer
        interrupted:
          description: The step failed only because the agent is being stopped.
          type: boolean
        message:
          description: The cause, which is cut to 1,000 bytes.
          type: string
        outcome:
          $ref: "#/components/schemas/Outcome"
        token:
          $ref: "#/components/schemas/Token"
        usage:
          $ref: "#/components/schemas/Usage"
      required:
      - token
      type: object
    FailedStep:
      description: |-
        This call failed in an earlier attempt, which went on. Fail it in the same way. Only a failure that was
        recorded with an `error`, or that a person has upheld, is answered so.
      properties:
        action:
          enum:
          - failed
          type: string
        attempt:
          description: The attempt in which it failed.
          format: int64
          minimum: 1
          type: integer
        error:
          description: As it was sent to `failStep`, byte for byte, or null.
        exitCode:
          description: As it was sent to `failStep`.
          format: int32
          type:
          - integer
          - "null"
        id:
          $ref: "#/components/schemas/TryId"
        message:
          description: As it was sent to `failStep`.
          type: string
        retried:
          description: >-
            The agent only tried again, and succeeded in the end. `cannotReplay` then skips
            it.
          type: boolean
        upheld:
          description: A person has decided that it stands, even if it cannot be made as it was.
          type: boolean
      required:
      - action
      - id
      - attempt
      - message
      - exitCode
      - error
      - upheld
      - retried
      type: object
    FailureClass:
      description: |-
        - `transient` charges a failure, and retries after `retryAfter` or the backoff.
        - `rateLimited` and `unavailable` charge a deferral, and retry after `retryAfter` or the backoff.
        - `contextOverflow` charges a deferral, and retries at once.
        - `permission` and `permanent` escalate the run.
        - `final` ends the run as `Failed`.
      enum:
      - transient
      - rateLimited
      - unavailable
      - contextOverflow
      - permission
      - permanent
      - final
      type: string
    HeartbeatReply:
      description: Whether the agent should wind up.
      properties:
        draining:
          $ref: "#/components/schemas/Draining"
      required:
      - draining
      type: object
    Joined:
      description: A wait for children is over.
      properties:
        action:
          enum:
          - joined
          type: string
        children:
          description: >-
            Each child that was asked for, in that order. With `first` or `race`, only the
            first to have ended.
          items:
            $ref: "#/components/schemas/ChildResult"
          type: array
      required:
      - action
      - children
      type: object
    Name:
      description: A key or a name, of 1 to 512 bytes with no control characters.
      maxLength: 512
      minLength: 1
      pattern: ^[^\x00-\x1f\x7f-\x9f]+$
      type: string
    Outcome:
      description: |-
        What is known of a failed effect: `unknown` unless stated. Say `notApplied` only when it is certain
        that the effect did not happen, since it may then run again.
      enum:
      - notApplied
      - unknown
      type: string
    OutrunBy:
      description: >-
        The latest effect that named this step in `outruns`. Hold the step's result
        until that is called.
      properties:
        key:
          description: The effect's key.
          type: string
        within:
          description: As it was sent.
          format: double
          type: number
      required:
      - key
      - within
      type: object
    Parent:
      description: The run that has spawned this one.
      properties:
        depth:
          description: 1 for a child of a run that is no child itself.
          format: int64
          minimum: 1
          type: integer
        key:
          $ref: "#/components/schemas/Name"
          description: The key that this run was spawned with.
        runId:
          description: The parent's run id.
          type: string
      required:
      - runId
      - key
      - depth
      type: object
    Pending:
      description: The wait is not over. Only a call with `more` gets this.
      properties:
        action:
          enum:
          - pending
          type: string
      required:
      - action
      type: object
    PublishRequest:
      additionalProperties: false
      description: Events to publish, in order.
      properties:
        events:
          description: At most 1 MiB in one call, and 256 MiB in a run.
          items:
            $ref: "#/components/schemas/Event"
          maxItems: 1000
          type: array
        sensitive:
          description: >-
            Hides all of the run's events until they are asked for, and keeps its agent's
            output out of its status.
          type: boolean
      required:
      - events
      type: object
    ReconcileStep:
      description: |-
        The effect may have happened, so ask the provider. If it did, call `completeStep`. If it did not,
        call `failStep` with `notApplied` and begin again. If nobody can tell, call `failStep` without that.
      properties:
        action:
          enum:
          - reconcile
          type: string
        id:
          $ref: "#/components/schemas/TryId"
        idempotencyKey:
          $ref: "#/components/schemas/EffectKey"
        outrunBy:
          $ref: "#/components/schemas/OutrunBy"
        token:
          $ref: "#/components/schemas/Token"
        watchPort:
          $ref: "#/components/schemas/WatchPort"
      required:
      - action
      - id
      - token
      - idempotencyKey
      type: object
    RecordedStep:
      description: A plain step's latest record.
      properties:
        key:
          description: The step's key.
          type: string
        note:
          description: The note that came with the result, if any did.
        result:
          description: The result as it was sent, byte for byte.
        sent:
          description: >-
            The first 32 hex digits of the SHA-256 of the `input` text as it was sent, or
            of `null`.
          type: string
      required:
      - key
      - sent
      - result
      type: object
    ReplayStep:
      description: The step has been done with this input. Use its result.
      properties:
        action:
          enum:
          - replay
          type: string
        afterFailure:
          description: >-
            It has a note, and was recorded after a failure with an `exitCode` whose step
            runs again.
          type: boolean
        note:
          description: The note that came with the result, if any did.
        result:
          description: The result as it was sent, byte for byte.
      required:
      - action
      - result
      type: object
    Resolved:
      description: >-
        The wait is over. An approval, a signal or a message has every field, and a
        sleep only `action`.
      properties:
        action:
          enum:
          - resolved
          type: string
        approved:
          description: False only for a rejected approval.
          type: boolean
        by:
          description: Who decided.
          type: string
        comment:
          description: The decision's comment.
          type:
          - string
          - "null"
        value:
          description: The decision's value, which is any JSON, or null.
      required:
      - action
      type: object
    Resume:
      description: Why there is another attempt.
      properties:
        pausedSeconds:
          description: How long the run had no agent.
          format: int64
          minimum: 0
          type: integer
        reason:
          description: How the last attempt ended. Later releases may add reasons.
          type: string
          x-extensible-enum:
          - Completed
          - Error
          - OOMKilled
          - Transient
          - RateLimited
          - Unavailable
          - ContextOverflow
          - Permission
          - Permanent
          - Final
          - NodeLost
          - PodDeleted
          - Evicted
          - RuntimeStopped
          - NotPickedUp
          - Suspended
          - Replaced
          - StartFailed
          - JournalDamaged
          - RunDeleted
          - Adopted
          - Stopped
          - Hung
          - Rewound
          - Cancelled
      required:
      - reason
      - pausedSeconds
      type: object
    Run:
      description: The run as one attempt sees it.
      properties:
        attempt:
          description: This attempt's number.
          format: int64
          minimum: 1
          type: integer
        budget:
          $ref: "#/components/schemas/Budget"
        checkpoint:
          description: The latest checkpoint, or null.
          oneOf:
          - $ref: "#/components/schemas/Checkpoint"
          - type: "null"
        crossedEffects:
          description: |-
            The keys of up to 1,000 effects that a rewind or a fork has gone back over, and that stay happened. An
            agent whose keys come from a model's answers may be about to repeat one under a new key.
          items:
            type: string
          type: array
        draining:
          $ref: "#/components/schemas/Draining"
        input:
          description: "`spec.input`, which is any JSON, or null."
        lingerSeconds:
          description: "`spec.linger`, if it is not zero."
          format: double
          type: number
        parent:
          $ref: "#/components/schemas/Parent"
          description: Present if the run is a child.
        resume:
          description: Null unless an earlier attempt has run.
          oneOf:
          - $ref: "#/components/schemas/Resume"
          - type: "null"
        runId:
          description: The journal's name.
          type: string
      required:
      - runId
      - attempt
      - input
      - checkpoint
      - resume
      - budget
      - draining
      type: object
    RunStep:
      description: Do the work, then call `completeStep` or `failStep`.
      properties:
        action:
          enum:
          - run
          type: string
        id:
          $ref: "#/components/schemas/TryId"
        idempotencyKey:
          $ref: "#/components/schemas/EffectKey"
        outrunBy:
          $ref: "#/components/schemas/OutrunBy"
        token:
          $ref: "#/components/schemas/Token"
        watchPort:
          $ref: "#/components/schemas/WatchPort"
      required:
      - action
      - id
      - token
      - idempotencyKey
      type: object
    SpawnReply:
      description: The child, or the order to exit.
      discriminator:
        mapping:
          spawned: "#/components/schemas/Spawned"
          stop: "#/components/schemas/Stop"
        propertyName: action
      oneOf:
      - $ref: "#/components/schemas/Spawned"
      - $ref: "#/components/schemas/Stop"
    SpawnRequest:
      additionalProperties: false
      description: A run to start, which the calling run owns.
      properties:
        among:
          description: |-
            How many children are about to be spawned, this one included. They and the run itself share what is left
            of its budget. The default is as many as `spec.children.max` still allows.
          format: int64
          minimum: 1
          type: integer
        answers:
          description: As in the `begin` of an effect.
          items:
            $ref: "#/components/schemas/TryId"
          maxItems: 64
          type: array
        budget:
          $ref: "#/components/schemas/ChildBudget"
          description: >-
            What to reserve for the child. Of each budget that this leaves out, it gets an
            equal share.
        follows:
          description: As in the `begin` of an effect.
          items:
            $ref: "#/components/schemas/TryId"
          maxItems: 64
          type: array
        group:
          $ref: "#/components/schemas/Name"
          description: >-
            The name of the group that `limit` is for. At most 64 groups may have
            unfinished children.
        input:
          description: |-
            The child's `spec.input`: any JSON up to 256 KiB and 32 levels deep, with integers that fit 64 bits.
            Whoever can see AgentRuns can read it.
        key:
          $ref: "#/components/schemas/Name"
        limit:
          description: >-
            The child starts only once fewer than this many earlier ones of its group are
            unfinished.
          format: int64
          minimum: 1
          type: integer
        outruns:
          additionalProperties: false
          description: As in the `begin` of an effect.
          properties:
            keys:
              description: Their keys.
              items:
                $ref: "#/components/schemas/Name"
              maxItems: 64
              type: array
            within:
              description: >-
                How many seconds a resumed agent may take from calling one of them to the
                effect.
              format: double
              type: number
          required:
          - keys
          - within
          type: object
        task:
          $ref: "#/components/schemas/Name"
          description: As in the `begin` of an effect.
        template:
          description: >-
            A PodTemplate that `spec.children.templates` lists. The default is the run's
            own template.
          maxLength: 253
          type: string
        within:
          $ref: "#/components/schemas/TryId"
          description: As in the `begin` of an effect.
      required:
      - key
      type: object
    Spawned:
      description: The child is in the journal, by this call or an earlier one, and will be run.
      properties:
        action:
          enum:
          - spawned
          type: string
        runId:
          description: The child's run id, which is also the name of its AgentRun.
          type: string
      required:
      - action
      - runId
      type: object
    StaleStep:
      description: The effect was not begun. Run these observations again, then begin it again.
      properties:
        action:
          enum:
          - stale
          type: string
        keys:
          description: The keys in `uses` that are too old.
          items:
            $ref: "#/components/schemas/Name"
          minItems: 1
          type: array
      required:
      - action
      - keys
      type: object
    StepPage:
      description: Recorded steps.
      properties:
        items:
          description: The steps, in the order of recording.
          items:
            $ref: "#/components/schemas/RecordedStep"
          type: array
      required:
      - items
      type: object
    Stop:
      description: The attempt is over. Finish the steps under way, for up to 10 minutes, and exit.
      properties:
        action:
          enum:
          - stop
          type: string
        message:
          description: Why. Absent if the agent itself has completed or failed.
          type: string
      required:
      - action
      type: object
    StopAction:
      description: >-
        Present once the attempt is stopped. The write was made all the same; the agent
        should exit.
      enum:
      - stop
      type: string
    Token:
      description: Stands for a step under way. It is opaque, and good for the attempt that got it.
      type: string
    TryId:
      description: Names one try of a step, and its failure. It is the same in every attempt.
      pattern: ^[0-9a-f]{32}$
      type: string
    Until:
      description: |-
        - `all` have ended.
        - `first`: one has ended, and the others go on.
        - `race`: one has ended, and the others have been cancelled.
        - `cancelled`: those that had not ended have been cancelled.
      enum:
      - all
      - first
      - race
      - cancelled
      type: string
    Usage:
      additionalProperties:
        format: double
        maximum: 1000000000000000
        minimum: 0
        type: number
      description: |-
        Amounts to add to the run's counters, in the same commit as the call, so a replay or a resent call
        adds nothing. A run has at most 32 counters, with names of 1 to 63 bytes and no control characters.
      examples:
      - costUsd: 0.04
        tokens: 1200
      maxProperties: 32
      propertyNames:
        maxLength: 63
        minLength: 1
        pattern: ^[^\x00-\x1f\x7f-\x9f]+$
      type: object
    ValueBatch:
      additionalProperties: false
      description: At most 1,000 puts and deletes together. A key in both lists is deleted.
      properties:
        checkpoint:
          $ref: "#/components/schemas/BatchCheckpoint"
        deletes:
          description: The keys to remove.
          items:
            $ref: "#/components/schemas/Name"
          maxItems: 1000
          type: array
        puts:
          description: The values to store.
          items:
            $ref: "#/components/schemas/ValuePut"
          maxItems: 1000
          type: array
        usage:
          $ref: "#/components/schemas/Usage"
      type: object
    ValueBatchReply:
      description: Has `number` if the batch had a checkpoint.
      properties:
        action:
          $ref: "#/components/schemas/StopAction"
        number:
          $ref: "#/components/schemas/CheckpointNumber"
      type: object
    ValueItem:
      description: A key, with its value if the listing asked for `values`.
      properties:
        base64:
          $ref: "#/components/schemas/Base64"
        key:
          $ref: "#/components/schemas/Name"
        size:
          description: The value's length in bytes.
          format: int64
          minimum: 0
          type: integer
      required:
      - key
      - size
      type: object
    ValuePage:
      description: A page of a listing.
      properties:
        items:
          description: The keys on this page.
          items:
            $ref: "#/components/schemas/ValueItem"
          maxItems: 1000
          type: array
        more:
          description: Whether there is another page.
          type: boolean
      required:
      - items
      - more
      type: object
    ValuePut:
      additionalProperties: false
      description: A key with either `value` or `base64`. With neither, the text `null` is stored.
      properties:
        base64:
          $ref: "#/components/schemas/Base64"
        key:
          $ref: "#/components/schemas/Name"
        value:
          description: Any JSON, whose text is stored as it was sent.
      required:
      - key
      type: object
    ValueReply:
      description: Empty unless the attempt is stopped.
      properties:
        action:
          $ref: "#/components/schemas/StopAction"
      type: object
    WaitKind:
      description: |-
        - `approval` ends with an `Approve` or `Reject` decision.
        - `signal` ends with a `Signal` decision, which may come first.
        - `sleep` ends `duration` after the key's first call.
        - `message` ends when the queue `key` has the message `number`.
        - `children` ends as `until` says.
      enum:
      - approval
      - signal
      - sleep
      - message
      - children
      type: string
    WaitReply:
      description: The end of a wait, or the order to exit.
      discriminator:
        mapping:
          joined: "#/components/schemas/Joined"
          pending: "#/components/schemas/Pending"
          resolved: "#/components/schemas/Resolved"
          stop: "#/components/schemas/Stop"
        propertyName: action
      oneOf:
      - $ref: "#/components/schemas/Resolved"
      - $ref: "#/components/schemas/Joined"
      - $ref: "#/components/schemas/Pending"
      - $ref: "#/components/schemas/Stop"
    WaitRequest:
      additionalProperties: false
      description: >-
        Something to wait for. Use a new key for each round of a loop, or for messages
        the next number.
      properties:
        children:
          description: "For children, which requires it: the keys that they were spawned with. `key` is then only a label."
          items:
            $ref: "#/components/schemas/Name"
          maxItems: 1000
          type: array
        details:
          description: >-
            Any JSON for the approver, which may change freely. At most 1 MiB together with
            `subject`.
        duration:
          $ref: "#/components/schemas/Duration"
          description: How long to sleep. A sleep requires it, and the other kinds refuse it.
        key:
          $ref: "#/components/schemas/Name"
        kind:
          $ref: "#/components/schemas/WaitKind"
        more:
          description: |-
            Another wait follows at once. If this one is not over, it is put to people, the reply is `pending`, and
            the attempt goes on. Send it again without `more` to wait for it.
          type: boolean
        number:
          description: |-
            For a message, which requires it: which of its queue, from 1. None can be left out, and one that is asked
            for again is given again.
          format: int64
          minimum: 1
          type: integer
        reply:
          description: "For a message: any JSON up to 1 MiB, which is shown as the reply to the message before."
        sensitive:
          description: >-
            Keeps the subject out of the run's status, and from then on the agent's output
            too.
          type: boolean
        subject:
          description: |-
            Any JSON, up to 128 levels deep. An approval holds for this subject, and another is asked about
            again. The run's status shows its first 256 bytes.
        timeout:
          $ref: "#/components/schemas/Duration"
          description: |-
            The run escalates if there is no answer by then. A late one still counts. Not for a sleep or
            for children.
        until:
          $ref: "#/components/schemas/Until"
          description: For children. The default is `all`.
      required:
      - key
      - kind
      type: object
    WatchPort:
      description: |-
        Given for `watch`. Connect to it on 127.0.0.1 and send the token and a newline, and another newline once
        the step's end is reported. If the connection closes before that, the step fails.
      format: int32
      maximum: 65535
      minimum: 1
      type: integer
