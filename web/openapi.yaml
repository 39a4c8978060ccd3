openapi: 3.1.0
info:
  title: AgentRun server
  version: "1"
  summary: Submit, read, decide about and follow runs, with no kubeconfig.
  description: |
    Kubernetes RBAC says who may do what. Each operation's `x-verbs` lists the verbs on `agentruns.agentrun.dev`
    that it needs, and `x-any-verb` those of which it needs one. `x-schedule-verbs` lists those on
    `cronagentruns.agentrun.dev`.

    - **Bodies** are `application/json` of up to 2 MiB. Unknown fields in a request are refused. Ignore unknown
      fields in a reply.
    - **A past run** is read through the same routes, with its run id as `name` and its `store`. That needs
      `inspect` as well, on the whole namespace.
    - **Text is the agent's,** so never show it as markup. Invisible characters are spelled out, except in downloads
      and in an AgentRun's own fields.
    - **A sensitive run's** content needs `reveal=true`. Without it, that is left out, or refused as `sensitive`.
    - A request that a browser sends for a page of another origin is refused.
servers:
  - url: /
security:
  - token: []
  - session: []
tags:
  - { name: runs, description: AgentRuns and their status. }
  - { name: journal, description: What a run has recorded. }
  - { name: changes, description: Decisions and edits. }
  - { name: schedules, description: CronAgentRuns. Local mode has none. }
  - { name: login, description: Logging in with a browser. }

paths:
  /api/session:
    get:
      operationId: getSession
      tags: [runs]
      summary: Who is asking, and where
      x-verbs: []
      responses:
        "200":
          description: The session.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Session" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs:
    get:
      operationId: listRuns
      tags: [runs]
      summary: List the runs, or wait for changes
      description: |
        With `cursor` or `after`, the reply waits up to 25 s for a change. A cursor holds for one replica, and another
        answers at once with `full`.
      x-verbs: [list]
      parameters:
        - name: cursor
          in: query
          description: An earlier reply's. Only what has changed since is given.
          schema: { type: string }
        - name: after
          in: query
          description: An earlier reply's `version`. All runs are given.
          schema: { type: integer, minimum: 0 }
      responses:
        "200":
          description: The runs of the namespaces in which the caller has the verb. Others are left out.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/RunList" }
        default: { $ref: "#/components/responses/Problem" }

  /api/past:
    get:
      operationId: listPastRuns
      tags: [runs]
      summary: List the runs in the stores, with or without an AgentRun
      x-verbs: [list]
      parameters:
        - name: namespace
          in: query
          description: Only this one.
          schema: { type: string }
      responses:
        "200":
          description: The runs of the namespaces in which the caller has the verb, newest first.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/PastList" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}:
    post:
      operationId: submitRun
      tags: [changes]
      summary: Create a run, or find the one with its name and spec
      description: |
        It is safe to send again if it has a name, which defaults to `spec.runId`. The same name or run id with another
        spec gets 409. The annotation `agentrun.dev/submitted-by` names the caller. A spec with `forkFrom` also
        needs `inspect`.
      x-verbs: [create, get]
      parameters:
        - $ref: "#/components/parameters/namespace"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Manifest" }
      responses:
        "200":
          description: It exists already.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/AgentRun" }
        "201":
          description: It has been created.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/AgentRun" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}:
    get:
      operationId: getRun
      tags: [runs]
      summary: The AgentRun
      x-verbs: [get]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
      responses:
        "200":
          description: The object. For a past run, one that is made from its journal.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/AgentRun" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/overview:
    get:
      operationId: getOverview
      tags: [runs]
      summary: The AgentRun without its input and outputs, and what the caller may do
      x-verbs: [get]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
      responses:
        "200":
          description: The overview.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Overview" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/tree:
    get:
      operationId: getTree
      tags: [runs]
      summary: The run with the runs below it, and what they have used
      x-verbs: [get, list]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
      responses:
        "200":
          description: The tree.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Tree" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/input:
    get:
      operationId: getInput
      tags: [runs]
      summary: The input, with its numbers as written
      x-verbs: [get]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - $ref: "#/components/parameters/raw"
      responses:
        "200": { $ref: "#/components/responses/Json" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/outputs:
    get:
      operationId: getOutputs
      tags: [runs]
      summary: The outputs, also those that are too large for the status
      description: |
        It is 404 until the run has some. Those that are too large for the status also need `inspect`.
      x-verbs: [get]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - $ref: "#/components/parameters/raw"
        - $ref: "#/components/parameters/reveal"
      responses:
        "200": { $ref: "#/components/responses/Json" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/history:
    get:
      operationId: getHistory
      tags: [journal]
      summary: The timeline, or a part of it
      x-verbs: [inspect]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - $ref: "#/components/parameters/reveal"
        - name: after
          in: query
          description: How many entries the caller has. The reply waits up to 25 s for more, and starts earlier after a rewind.
          schema: { type: integer, minimum: 0 }
        - name: from
          in: query
          description: The index to start at.
          schema: { type: integer, minimum: 0 }
        - name: tail
          in: query
          description: Only this many of the last entries.
          schema: { type: integer, minimum: 0 }
        - name: limit
          in: query
          description: At most this many entries.
          schema: { type: integer, minimum: 0 }
      responses:
        "200":
          description: The entries, from the latest start that `after`, `from` and `tail` give.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/History" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/history/{index}:
    get:
      operationId: getEntry
      tags: [journal]
      summary: An entry, with its input, result, error and idempotency key
      x-verbs: [inspect]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - name: index
          in: path
          required: true
          description: The entry's `index`.
          schema: { type: integer, minimum: 0 }
        - $ref: "#/components/parameters/reveal"
        - name: raw
          in: query
          description: The name of a part to download whole.
          schema: { type: string }
      responses:
        "200":
          description: The entry, or with `raw` one part.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/EntryDetails" }
            application/octet-stream: {}
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/state/{n}:
    get:
      operationId: getState
      tags: [journal]
      summary: The state at a checkpoint
      x-verbs: [inspect]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - $ref: "#/components/parameters/n"
        - $ref: "#/components/parameters/reveal"
      responses:
        "200":
          description: Indented JSON, which is empty for checkpoint 0.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Text" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/diff/{n}/{m}:
    get:
      operationId: diffStates
      tags: [journal]
      summary: The difference between two checkpoints' states
      x-verbs: [inspect]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - $ref: "#/components/parameters/n"
        - name: m
          in: path
          required: true
          description: The checkpoint to compare it with.
          schema: { type: integer, minimum: 0 }
        - $ref: "#/components/parameters/reveal"
      responses:
        "200":
          description: A unified diff, which is empty if they are the same.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Text" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/requests:
    get:
      operationId: getRequests
      tags: [journal]
      summary: The pending requests, whole
      description: |
        Without `inspect`, the caller gets only those that they may answer.
      x-any-verb: [inspect, approve, signal, resolve]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - $ref: "#/components/parameters/reveal"
      responses:
        "200":
          description: The requests.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Requests" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/transcript:
    get:
      operationId: getTranscript
      tags: [journal]
      summary: The calls through the gateway, as a conversation
      x-verbs: [inspect]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - $ref: "#/components/parameters/reveal"
        - name: from
          in: query
          description: How many calls to leave out at the start.
          schema: { type: integer, minimum: 0 }
      responses:
        "200":
          description: The calls.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Transcript" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/messages:
    get:
      operationId: getMessages
      tags: [journal]
      summary: The last messages, and the agent's replies
      description: A message is sent as a decision.
      x-verbs: [inspect]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - $ref: "#/components/parameters/reveal"
        - name: key
          in: query
          description: Only this queue.
          schema: { type: string }
        - name: tail
          in: query
          description: How many messages of each queue. More than 200 count as 200.
          schema: { type: integer, minimum: 0, default: 200 }
      responses:
        "200":
          description: Each queue in turn, oldest first.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Messages" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/logs/{attempt}:
    get:
      operationId: getLog
      tags: [journal]
      summary: What is kept of an attempt's log
      x-verbs: [inspect]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - name: attempt
          in: path
          required: true
          description: The attempt's number.
          schema: { type: integer, minimum: 1 }
        - $ref: "#/components/parameters/reveal"
      responses:
        "200":
          description: The log.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Log" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/files/{at}:
    get:
      operationId: listFiles
      tags: [journal]
      summary: The workspace's files, or with `since` those that differ
      x-verbs: [inspect]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - $ref: "#/components/parameters/at"
        - $ref: "#/components/parameters/path"
        - $ref: "#/components/parameters/fileId"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/reveal"
      responses:
        "200":
          description: The files under `path`.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Files" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/files/{at}/content:
    get:
      operationId: getFile
      tags: [journal]
      summary: A file of the workspace, or with `since` its diff
      x-verbs: [inspect]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - $ref: "#/components/parameters/at"
        - $ref: "#/components/parameters/path"
        - $ref: "#/components/parameters/fileId"
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/raw"
        - $ref: "#/components/parameters/reveal"
      responses:
        "200":
          description: The start of the file or of its diff. With `raw` and no `since`, the file, or 413 if it is over 64 MiB.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/FileText" }
            application/octet-stream: {}
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/events:
    get:
      operationId: followEvents
      tags: [journal]
      summary: Follow the progress events, as server-sent events
      description: |
        The stream starts at the run's first event, or after the one given. Any replica goes on from any id. An id of
        another journal gets 409. The token and the verb are checked again every 10 s. Connect again whenever the stream
        closes before `end`.

        | `event` | `data` | Means |
        |---|---|---|
        | `attempt` | `AttemptEvent` | An attempt has begun. Work that it does again publishes again |
        | `event` | `ProgressEvent` | The agent has published this |
        | `end` | `EndEvent` | The run has finished |
      x-verbs: [inspect]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - $ref: "#/components/parameters/reveal"
        - name: Last-Event-ID
          in: header
          description: The `id` of the last event that the caller has.
          schema: { type: string }
        - name: after
          in: query
          description: The same. The header comes first.
          schema: { type: string }
      responses:
        "200":
          description: The stream.
          content:
            text/event-stream:
              schema: { type: string }
        "204":
          description: The event to go on from is the `end`.
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/rewind/{n}:
    get:
      operationId: previewRewind
      tags: [changes]
      summary: The effects that a rewind to a checkpoint would cross
      x-any-verb: [inspect, rewind]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - $ref: "#/components/parameters/n"
      responses:
        "200":
          description: The effects.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/RewindPreview" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/fork/{n}:
    get:
      operationId: previewFork
      tags: [journal]
      summary: The effects that a fork from a checkpoint would cross
      x-verbs: [inspect]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
        - $ref: "#/components/parameters/n"
      responses:
        "200":
          description: The effects.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/ForkPreview" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/fork:
    post:
      operationId: forkRun
      tags: [runs]
      summary: Create a run that starts from one of this run's checkpoints
      description: |
        The verbs are needed on the whole namespace. It is safe to send again if it has a name. It gets 409 if the
        checkpoint is gone, `repeat` names no effect, or the source's agent is running.
      x-verbs: [create, get, inspect]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/store"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Fork" }
      responses:
        "200":
          description: It exists already.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/AgentRun" }
        "201":
          description: It has been created.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/AgentRun" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/decisions:
    post:
      operationId: decide
      tags: [changes]
      summary: Decide under the caller's name, and wait for the outcome
      description: |
        `Approve` and `Reject` need `approve`. `MarkApplied` and `MarkNotApplied` need `resolve`. Each other action needs
        the verb of its name. A `Retry` that cannot help gets 409.
      x-any-verb: [approve, signal, resolve, retry, rewind, cancel]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Decision" }
      responses:
        "200":
          description: The outcome, which may be a refusal. After 15 s it is `Pending`, and the same body with its `id` asks again.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Outcome" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/suspend:
    post:
      operationId: setSuspend
      tags: [changes]
      summary: Suspend or resume the run
      x-verbs: [patch]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Suspension" }
      responses:
        "200": { $ref: "#/components/responses/Edited" }
        default: { $ref: "#/components/responses/Problem" }

  /api/runs/{namespace}/{name}/budget:
    post:
      operationId: setBudget
      tags: [changes]
      summary: Merge fields into `spec.budget`
      x-verbs: [patch]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/name"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Budget" }
      responses:
        "200": { $ref: "#/components/responses/Edited" }
        default: { $ref: "#/components/responses/Problem" }

  /api/schedules:
    get:
      operationId: listSchedules
      tags: [schedules]
      summary: List the schedules
      x-verbs: []
      x-schedule-verbs: [list]
      responses:
        "200":
          description: The schedules of the namespaces in which the caller has the verb.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/ScheduleList" }
        default: { $ref: "#/components/responses/Problem" }

  /api/schedules/{namespace}/{name}/trigger:
    post:
      operationId: triggerSchedule
      tags: [schedules]
      summary: Make a run outside the schedule
      description: Each call makes a run, so it is not safe to send again.
      x-verbs: [create]
      x-schedule-verbs: [get]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/schedule"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Trigger" }
      responses:
        "201":
          description: The run.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/AgentRun" }
        default: { $ref: "#/components/responses/Problem" }

  /api/schedules/{namespace}/{name}/suspend:
    post:
      operationId: suspendSchedule
      tags: [schedules]
      summary: Suspend or resume the schedule
      x-verbs: []
      x-schedule-verbs: [patch]
      parameters:
        - $ref: "#/components/parameters/namespace"
        - $ref: "#/components/parameters/schedule"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Suspension" }
      responses:
        "200": { $ref: "#/components/responses/Edited" }
        default: { $ref: "#/components/responses/Problem" }

  /auth/login:
    get:
      operationId: beginLogin
      tags: [login]
      summary: Send the browser to the OIDC provider
      security: []
      x-verbs: []
      parameters:
        - name: next
          in: query
          description: "The page to come back to, as a fragment such as `#/runs/shop/refund`. Anything else is ignored."
          schema: { type: string, maxLength: 1024 }
      responses:
        "303":
          description: To the provider.
        default: { $ref: "#/components/responses/LoginFailure" }

  /auth/callback:
    get:
      operationId: finishLogin
      tags: [login]
      summary: Take the browser back from the provider, and set the session's cookies
      security: []
      x-verbs: []
      parameters:
        - name: state
          in: query
          description: From the provider.
          schema: { type: string }
        - name: code
          in: query
          description: From the provider.
          schema: { type: string }
        - name: error
          in: query
          description: From the provider.
          schema: { type: string }
        - name: error_description
          in: query
          description: From the provider.
          schema: { type: string }
      responses:
        "303":
          description: To the page.
        default: { $ref: "#/components/responses/LoginFailure" }

  /auth/logout:
    post:
      operationId: logOut
      tags: [login]
      summary: Remove the session's cookies
      description: |
        It needs the server's own `Origin`.
      security: []
      x-verbs: []
      responses:
        "204":
          description: They are removed. The provider's own session stays.
        default: { $ref: "#/components/responses/Problem" }

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: A token that the cluster takes, such as a ServiceAccount's, or an ID token for the server's OIDC client.
    session:
      type: apiKey
      in: cookie
      name: __Host-agentrun-session-0
      description: Set by a login, without `__Host-` if the server has no TLS. A change also needs the server's own `Origin`.

  parameters:
    namespace: { name: namespace, in: path, required: true, schema: { type: string } }
    name:
      name: name
      in: path
      required: true
      description: The AgentRun's name or, with `store`, a run id.
      schema: { type: string }
    schedule:
      name: name
      in: path
      required: true
      description: The CronAgentRun's name.
      schema: { type: string }
    store:
      name: store
      in: query
      description: The CheckpointStore of a past run.
      schema: { type: string }
    reveal:
      name: reveal
      in: query
      description: Show what is sensitive.
      schema: { type: boolean, default: false }
    raw:
      name: raw
      in: query
      description: Download it whole and unchanged.
      schema: { type: boolean, default: false }
    n:
      name: "n"
      in: path
      required: true
      description: A checkpoint's number, or 0 for the beginning.
      schema: { type: integer, minimum: 0 }
    at:
      name: at
      in: path
      required: true
      schema: { $ref: "#/components/schemas/Point" }
    since:
      name: since
      in: query
      description: The point to compare with.
      schema: { $ref: "#/components/schemas/Point" }
    path:
      name: path
      in: query
      description: From the workspace's root.
      schema: { type: string }
    fileId:
      name: id
      in: query
      description: A listed file's `id`, in place of its path.
      schema: { type: string }

  responses:
    Json:
      description: Indented JSON as text or, with `raw`, the JSON itself.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Text" }
        application/octet-stream: {}
    Edited:
      description: The spec has been changed. A run that has finished gets 409.
      content:
        application/json:
          schema: { type: object, maxProperties: 0 }
    LoginFailure:
      description: Why the login has failed, for a person to read. It is 404 if the server has no provider.
      content:
        text/plain:
          schema: { type: string }
    Problem:
      description: |
        | Status | `code` | Means |
        |---|---|---|
        | 400, 413 | `badRequest` | The request is invalid, or too large |
        | 401 | `unauthenticated` | The token is missing, expired or foreign |
        | 403 | `forbidden` | The caller lacks the verb, or the request is another site's |
        | 403 | `sensitive` | It needs `reveal=true` |
        | 404 | `notFound` | There is no such thing, or not yet |
        | 409 | `conflict` | The run is in no state for this |
        | 502, 503 | `unavailable` | The API server, the store or the provider has failed, or the server is full |
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Problem" }

  schemas:
    Point:
      type: string
      description: A checkpoint's number, or the last save.
      pattern: ^([0-9]+|latest)$
    Phase:
      type: string
      enum: [Pending, Running, Recovering, Waiting, Suspended, Escalated, Succeeded, Failed, Cancelled]
    Usage:
      type: object
      description: Amounts by counter, such as `inputTokens` and `costUsd`.
      additionalProperties: { type: number }
    Strings:
      type: object
      additionalProperties: { type: string }
    Problem:
      type: object
      required: [error]
      properties:
        error: { $ref: "#/components/schemas/Error" }
    Error:
      type: object
      required: [code, message]
      properties:
        code:
          type: string
          x-extensible-enum:
            [badRequest, unauthenticated, forbidden, sensitive, notFound, conflict, unavailable]
        message: { type: string }
    Session:
      type: object
      required: [user, mode, context, namespace, selector]
      properties:
        user: { type: string, description: "The name by which RBAC knows the caller." }
        mode: { type: string, enum: [server, plugin, local] }
        context: { type: [string, "null"], description: "The cluster's name." }
        namespace:
          { type: [string, "null"], description: "The only one that the plugin or local mode serves." }
        selector: { type: [string, "null"], description: "The labels that the plugin's list is limited to." }
    AgentRun:
      type: object
      description: The custom resource, whose fields `kubectl explain agentrun` describes.
      required: [apiVersion, kind, metadata, spec]
      properties:
        apiVersion: { const: agentrun.dev/v1alpha1 }
        kind: { const: AgentRun }
        metadata: { type: object }
        spec: { type: object }
        status: { type: object }
    Manifest:
      type: object
      description: An AgentRun to create.
      additionalProperties: false
      required: [spec]
      properties:
        apiVersion: { const: agentrun.dev/v1alpha1 }
        kind: { const: AgentRun }
        metadata: { $ref: "#/components/schemas/Metadata" }
        spec: { type: object, description: "A number that the cluster would not keep exactly is refused." }
    Metadata:
      type: object
      additionalProperties: false
      properties:
        name: { type: string }
        generateName: { type: string }
        namespace: { type: string, description: "It must be the path's." }
        labels: { $ref: "#/components/schemas/Strings" }
        annotations: { $ref: "#/components/schemas/Strings" }
    RunList:
      type: object
      required: [version, cursor, full, error, runs, removed]
      properties:
        version: { type: integer, minimum: 0 }
        cursor: { type: string }
        full:
          { type: boolean, description: "Whether `runs` has all runs, and not only those that have changed." }
        error: { type: [string, "null"], description: "Why the list may be out of date." }
        runs: { type: array, items: { $ref: "#/components/schemas/Row" } }
        removed: { type: array, items: { $ref: "#/components/schemas/RunName" } }
    RunName:
      type: object
      required: [namespace, name]
      properties:
        namespace: { type: string }
        name: { type: string }
    Row:
      type: object
      description: A run in the list. Most fields are those of its status.
      required:
        [
          namespace,
          name,
          uid,
          labels,
          runId,
          created,
          since,
          suspend,
          phase,
          reason,
          message,
          step,
          attempt,
          usage,
          pending,
          decisionToken,
          retryHelps,
          ending,
          parent,
          forkFrom,
          children,
        ]
      properties:
        namespace: { type: string }
        name: { type: string }
        uid: { type: [string, "null"] }
        labels: { $ref: "#/components/schemas/Strings" }
        runId: { type: string }
        created: { type: [string, "null"], format: date-time }
        since: { type: [string, "null"], format: date-time, description: "When it came to its phase." }
        suspend: { type: [boolean, "null"] }
        phase: { oneOf: [{ $ref: "#/components/schemas/Phase" }, { type: "null" }] }
        reason: { type: [string, "null"] }
        message: { type: [string, "null"] }
        step: { type: [string, "null"] }
        attempt: { type: [integer, "null"], minimum: 0 }
        usage: { oneOf: [{ $ref: "#/components/schemas/Usage" }, { type: "null" }] }
        pending: { type: array, items: { $ref: "#/components/schemas/Pending" } }
        decisionToken: { type: [string, "null"] }
        retryHelps: { type: boolean }
        ending:
          {
            oneOf: [{ $ref: "#/components/schemas/Ending" }, { type: "null" }],
            description: "How the last attempt that has ended did so.",
          }
        parent: { type: [string, "null"], description: "The name of the run that has spawned it." }
        forkFrom: { type: [object, "null"], description: "Its `spec.forkFrom`." }
        children: { type: [object, "null"], description: "Its `status.children`." }
    Ending:
      type: object
      required: [reason, message]
      properties:
        reason: { type: string }
        message: { type: [string, "null"] }
    RequestKind:
      type: string
      x-extensible-enum: [approval, signal, message, children, sleep, unknownEffect, divergedEffect]
    Pending:
      type: object
      required: [id, kind, key]
      properties:
        id: { type: string }
        kind: { $ref: "#/components/schemas/RequestKind" }
        key: { type: string }
        subject: { type: string, description: "Only its start." }
        until: { type: string, format: date-time }
    PastList:
      type: object
      required: [runs, problems]
      properties:
        runs: { type: array, items: { $ref: "#/components/schemas/PastRun" } }
        problems:
          { type: array, items: { type: string }, description: "What could not be read, and so is missing." }
    PastRun:
      type: object
      required:
        [namespace, store, runId, journal, name, uid, labels, created, parent, result, updated, usage, pruned]
      properties:
        namespace: { type: string }
        store: { type: string }
        runId: { type: string }
        journal: { type: string }
        name: { type: string, description: "Of its last AgentRun, or empty." }
        uid: { type: string }
        labels: { $ref: "#/components/schemas/Strings" }
        created: { type: [string, "null"], format: date-time }
        parent: { type: [string, "null"], description: "The UID of the AgentRun that owns it." }
        result: { oneOf: [{ $ref: "#/components/schemas/Phase" }, { type: "null" }] }
        updated: { type: string, format: date-time }
        usage: { $ref: "#/components/schemas/Usage" }
        pruned: { type: boolean }
    Overview:
      type: object
      required: [run, verbs, hasInput, hasOutputs, retryHelps, past, parent]
      properties:
        run: { $ref: "#/components/schemas/AgentRun" }
        verbs:
          type: array
          description: "`fork` is no verb of RBAC, and stands for those that a fork needs."
          items:
            type: string
            x-extensible-enum: [inspect, approve, signal, resolve, retry, rewind, cancel, patch, fork]
        hasInput: { type: boolean }
        hasOutputs: { type: boolean }
        retryHelps: { type: boolean }
        past: { type: boolean }
        parent: { oneOf: [{ $ref: "#/components/schemas/Parent" }, { type: "null" }] }
    Parent:
      type: object
      required: [name, key]
      properties:
        name: { type: string }
        key: { type: string, description: "The key that it has spawned this run with." }
    Tree:
      type: object
      required: [name, key, phase, reason, usage, total, unlisted, children]
      properties:
        name: { type: string }
        key: { type: [string, "null"], description: "The key that it was spawned with." }
        phase: { $ref: "#/components/schemas/Phase" }
        reason: { type: [string, "null"] }
        usage: { $ref: "#/components/schemas/Usage" }
        total: { $ref: "#/components/schemas/Usage", description: "With all the runs below it." }
        unlisted:
          type: integer
          minimum: 0
          description: How many of its children have no AgentRun, as they wait for their turn or have been deleted.
        children: { type: array, items: { $ref: "#/components/schemas/Tree" } }
    Text:
      type: object
      required: [text, truncated]
      properties:
        text: { type: string, description: "Up to 1 MiB." }
        truncated: { type: boolean }
    History:
      type: object
      required: [journal, sensitive, from, total, keptFrom, hasFiles, hasEvents, usage, entries]
      properties:
        journal: { type: string, description: "It changes when the run is started afresh." }
        sensitive: { type: boolean }
        from: { type: integer, minimum: 0, description: "The index of the first of `entries`." }
        total: { type: integer, minimum: 0 }
        keptFrom: { type: integer, minimum: 0, description: "Earlier checkpoints have been pruned." }
        hasFiles: { type: boolean }
        hasEvents: { type: boolean }
        usage: { $ref: "#/components/schemas/Usage" }
        entries: { type: array, items: { $ref: "#/components/schemas/Entry" } }
    Entry:
      type: object
      required: [index, slot, time, attempt, kind]
      properties:
        index: { type: integer, minimum: 0 }
        slot: { type: integer, minimum: 0 }
        time: { type: string, format: date-time }
        attempt: { type: integer, minimum: 0 }
        kind:
          type: string
          x-extensible-enum:
            [
              attemptStarted,
              attemptEnded,
              step,
              observation,
              checkpoint,
              values,
              effectBegun,
              effectApplied,
              effectNotApplied,
              stepFailed,
              modelAnswer,
              modelFailed,
              asked,
              decision,
              stopped,
              completed,
              failed,
              message,
              messageTaken,
              spawned,
              childrenEnded,
              forked,
            ]
        key: { type: string }
        number:
          type: integer
          minimum: 0
          description: A checkpoint's or a message's, or how many values changed or children ended.
        reason: { type: string }
        message: { type: string }
        by: { type: string, description: "A decision's or a message's author." }
        node: { type: string }
        pod: { type: string }
        durationMs: { type: integer, minimum: 0 }
        charge: { type: string, description: "The budget that an attempt's end counts against." }
        output: { type: string, description: "The last lines of an attempt that failed." }
        usage: { $ref: "#/components/schemas/Usage" }
        rewound: { type: boolean }
    EntryDetails:
      type: object
      required: [entry, details]
      properties:
        entry: { $ref: "#/components/schemas/Entry" }
        details: { $ref: "#/components/schemas/Details" }
    Details:
      type: object
      required: [parts]
      properties:
        idempotencyKey: { type: string }
        begunAt: { type: string, format: date-time }
        pod: { type: string }
        node: { type: string }
        parts: { type: array, items: { $ref: "#/components/schemas/Part" } }
    Part:
      type: object
      required: [name, hidden, truncated]
      properties:
        name:
          { type: string, description: "Such as `input`, `result`, `error`, `state`, `subject` or `value`." }
        text: { type: string, description: "Up to 1 MiB." }
        note: { type: string, description: "Why there is no text." }
        hidden: { type: boolean, description: "It needs `reveal`." }
        truncated: { type: boolean }
    Requests:
      type: object
      required: [requests]
      properties:
        requests: { type: array, items: { $ref: "#/components/schemas/Request" } }
    Request:
      type: object
      required: [id, kind, key, subject, details, sensitive]
      properties:
        id: { type: string }
        kind: { $ref: "#/components/schemas/RequestKind" }
        key: { type: string }
        subject: { type: [string, "null"] }
        details: { type: [string, "null"] }
        sensitive: { type: boolean }
        effect: { $ref: "#/components/schemas/Details" }
    Messages:
      type: object
      required: [messages]
      properties:
        messages: { type: array, items: { $ref: "#/components/schemas/Said" } }
    Said:
      type: object
      required: [key, kind, number, time, json]
      properties:
        key: { type: string, description: "The queue's." }
        kind: { type: string, enum: [message, reply] }
        number:
          type: integer
          minimum: 0
          description: A reply has the number of the message that it follows, or 0 before the first.
        time: { type: string, format: date-time }
        by: { type: string, description: "A message's author." }
        json: { type: string, description: "The value, as JSON text." }
        unread: { const: true, description: "The agent has not taken the message." }
    Transcript:
      type: object
      required: [calls, total, usage]
      properties:
        calls: { type: array, items: { $ref: "#/components/schemas/ModelCall" } }
        total: { type: integer, minimum: 0 }
        usage: { $ref: "#/components/schemas/Usage" }
    ModelCall:
      type: object
      required: [number, after, time, attempt, provider, model, usage, estimated, withheld, open, lines]
      properties:
        number: { type: integer, minimum: 0 }
        after:
          { type: [integer, "null"], minimum: 0, description: "The call whose answer this one goes on from." }
        time: { type: string, format: date-time }
        attempt: { type: integer, minimum: 0 }
        provider: { type: string }
        model: { type: string }
        usage: { $ref: "#/components/schemas/Usage" }
        estimated: { type: boolean, description: "The provider has not reported the usage." }
        withheld: { type: boolean, description: "The agent has not been given the answer's tool calls." }
        open: { type: boolean, description: "It has no answer yet." }
        lines: { type: array, items: { $ref: "#/components/schemas/Line" } }
    Line:
      type: object
      required: [label, text]
      properties:
        label: { type: string, description: "A role, or one of `reasoning`, `call`, `result` and `failed`." }
        text: { type: string }
    Log:
      type: object
      required: [text, cut]
      properties:
        text: { type: string }
        cut: { type: boolean, description: "Whether its start is not kept." }
    Files:
      type: object
      required: [files]
      properties:
        files: { type: array, items: { $ref: "#/components/schemas/File" } }
    File:
      type: object
      required: [path, id, kind, size, mode, modified, target]
      properties:
        path: { type: string }
        id: { type: string, description: "The path's bytes in hexadecimal, for a path that is not text." }
        kind: { type: string, enum: [file, folder, link] }
        size: { type: integer, minimum: 0 }
        mode: { type: [integer, "null"], minimum: 0 }
        modified: { type: [string, "null"], format: date-time }
        target: { type: [string, "null"], description: "A link's." }
        change: { type: string, enum: [added, removed, changed] }
    FileText:
      type: object
      required: [text, truncated]
      properties:
        text: { type: [string, "null"], description: "Up to 1 MiB, or null if the file is not text." }
        truncated: { type: boolean }
    AttemptEvent:
      type: object
      required: [attempt, time]
      properties:
        attempt: { type: integer, minimum: 0 }
        time: { type: string, format: date-time }
    ProgressEvent:
      type: object
      required: [attempt, time, type]
      properties:
        attempt: { type: integer, minimum: 0 }
        time: { type: string, format: date-time }
        type: { type: string }
        data: { description: "Any JSON." }
        hidden: { const: true, description: "In place of `data`, which needs `reveal`." }
    EndEvent:
      type: object
      required: [phase, time]
      properties:
        phase: { $ref: "#/components/schemas/Phase" }
        time: { type: [string, "null"], format: date-time }
    RewindPreview:
      type: object
      required: [effects, effectsSeen]
      properties:
        effects: { type: array, items: { $ref: "#/components/schemas/Entry" } }
        effectsSeen: { type: integer, minimum: 0, description: "For the decision." }
    ForkPreview:
      type: object
      required: [effects, warnings, running]
      properties:
        effects: { type: array, items: { $ref: "#/components/schemas/Entry" } }
        warnings: { type: array, items: { type: string } }
        running:
          { type: boolean, description: "The source's agent is running, so a fork needs `allowRunning`." }
    Fork:
      type: object
      additionalProperties: false
      required: [checkpoint]
      properties:
        checkpoint: { type: integer, minimum: 0 }
        name: { type: string, description: "By default, one is made from the source's." }
        input: { description: "Any JSON, in place of the source's." }
        image: { type: string, description: "The agent's. A fork of a past run needs it." }
        env: { $ref: "#/components/schemas/Strings", description: "Variables to set for the agent." }
        repeat:
          type: array
          items: { type: string }
          description: The keys of effects that are to happen again. A `*` at the end stands for any text.
        allowRunning: { type: boolean }
    Decision:
      type: object
      additionalProperties: false
      required: [action, request]
      properties:
        action:
          {
            type: string,
            enum: [Approve, Reject, Signal, MarkApplied, MarkNotApplied, Retry, Rewind, Cancel],
          }
        request:
          type: string
          description: |
            A pending request's id. For Retry, Rewind, Cancel and an early Signal, `status.decisionToken`. For a Signal
            that joins a queue of messages, `message`.
        id:
          type: string
          description: Any text. The same decision, sent again with it, gets the first one's outcome.
        value:
          {
            description: "Any JSON up to 256 KiB. A number that the cluster would not keep exactly is refused.",
          }
        comment: { type: string, maxLength: 4096 }
        checkpoint: { type: integer, minimum: 0, description: "For Rewind, which needs it." }
        effectsSeen:
          type: integer
          minimum: 0
          description: For Rewind, from its preview. It is refused if an effect has begun since.
        key: { type: string, description: "For a message, and for a Signal that comes before its wait." }
    Outcome:
      type: object
      required: [phase, reason, message]
      properties:
        phase: { type: string, enum: [Pending, Applied, Refused] }
        reason: { type: string }
        message: { type: string }
    ScheduleList:
      type: object
      required: [schedules]
      properties:
        schedules: { type: array, items: { $ref: "#/components/schemas/Schedule" } }
    Schedule:
      type: object
      description: A CronAgentRun without its template. Its runs have the label `agentrun.dev/cron`.
      required: [namespace, name, schedule, timeZone, concurrencyPolicy, suspend, status, verbs]
      properties:
        namespace: { type: string }
        name: { type: string }
        schedule: { type: string }
        timeZone: { type: [string, "null"] }
        concurrencyPolicy: { type: string, enum: [Allow, Forbid, Replace] }
        suspend: { type: boolean }
        status:
          { type: [object, "null"], description: "As `kubectl explain cronagentrun.status` describes it." }
        verbs:
          type: array
          description: What the caller may do to all schedules of the namespace.
          items: { type: string, x-extensible-enum: [trigger, suspend] }
    Trigger:
      type: object
      additionalProperties: false
      properties:
        force: { type: boolean, description: "Also while a run is unfinished under `Forbid` or `Replace`." }
    Suspension:
      type: object
      additionalProperties: false
      required: [suspend]
      properties:
        suspend: { type: boolean }
    Budget:
      type: object
      description: Fields of `spec.budget`. Null removes one.
      additionalProperties: false
      minProperties: 1
      properties:
        failures: { type: [integer, "null"], minimum: 0 }
        disruptions: { type: [integer, "null"], minimum: 0 }
        deferrals: { type: [integer, "null"], minimum: 0 }
        activeTime: { type: [string, "null"] }
        deadline: { type: [string, "null"] }
        usage: { type: [object, "null"], additionalProperties: { type: [number, "null"] } }
