# Generated from src/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agentrundecisions.agentrun.dev
spec:
  group: agentrun.dev
  names:
    kind: AgentRunDecision
    plural: agentrundecisions
    shortNames:
    - ard
    singular: agentrundecision
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.runRef.name
      name: Run
      type: string
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .spec.by
      name: By
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          What a person tells a run. It acts once, and only on the request that its
          author saw.
        properties:
          spec:
            description: What is decided. Immutable.
            properties:
              action:
                description: >-
                  Approve, Reject, Signal, MarkApplied and MarkNotApplied answer a request. Retry
                  refills the retry budgets, Rewind goes back to a checkpoint, and Cancel ends the
                  run.
                enum:
                - Approve
                - Reject
                - Signal
                - MarkApplied
                - MarkNotApplied
                - Retry
                - Rewind
                - Cancel
                type: string
              by:
                description: >-
                  Who decides. It must be the user who creates this object; see `kubectl auth
                  whoami`.
                maxLength: 512
                minLength: 1
                type: string
              checkpoint:
                description: "For Rewind: the number of the checkpoint to go back to, or 0 for the beginning."
                format: int64
                minimum: 0.0
                type: integer
              comment:
                description: Kept in the journal, and handed to the agent with an answer.
                maxLength: 4096
                type: string
              key:
                description: "For a Signal that comes before its wait, or is a message: the wait's key."
                maxLength: 512
                minLength: 1
                type: string
              request:
                description: >-
                  An id from the run's status.pending. For Retry, Rewind, Cancel and a Signal
                  that comes before its wait, the run's status.decisionToken. The word message makes a
                  Signal one of a queue.
                maxLength: 64
                minLength: 1
                type: string
              runRef:
                description: The AgentRun.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              value:
                description: "Any JSON up to 256 KiB: the answer, the signal, or the effect's result."
                x-kubernetes-preserve-unknown-fields: true
            required:
            - action
            - by
            - request
            - runRef
            type: object
            x-kubernetes-validations:
            - message: is immutable
              rule: self == oldSelf
            - fieldPath: .checkpoint
              message: is needed for Rewind, and for nothing else
              rule: has(self.checkpoint) == (self.action == 'Rewind')
            - fieldPath: .key
              message: is for Signal only
              rule: "!has(self.key) || self.action == 'Signal'"
          status:
            default:
              message: it is taken up once the run exists and its journal can be read
              phase: Pending
              reason: AwaitingRun
            description: What came of the decision.
            properties:
              message:
                default: ""
                description: Why, in a sentence.
                type: string
              phase:
                default: Pending
                description: Pending, or the final Applied or Refused.
                enum:
                - Pending
                - Applied
                - Refused
                type: string
              reason:
                default: ""
                description: Why, in one word.
                type: string
            type: object
        required:
        - spec
        title: AgentRunDecision
        type: object
    served: true
    storage: true
    subresources:
      status: {}
