# Generated from src/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: modelproviders.agentrun.dev
spec:
  group: agentrun.dev
  names:
    kind: ModelProvider
    plural: modelproviders
    shortNames:
    - mprov
    singular: modelprovider
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.api
      name: API
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.url
      name: URL
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A model's API, which this namespace's runs call through their gateway. It is
          Ready once its key and CA bundle can be read.
        properties:
          spec:
            description: Where a model's API is, how to sign in to it, and what it costs.
            properties:
              allowForeignIds:
                default: false
                description: >-
                  True lets a run use stored responses, conversations and files that it did not
                  make. Runs share the key, so they can then read each other's.
                type: boolean
              api:
                description: >-
                  OpenAI for chat completions, Responses and embeddings, or Anthropic for
                  messages.
                enum:
                - OpenAI
                - Anthropic
                type: string
              caBundleRef:
                description: A ConfigMap with the PEM certificates to trust for the URL.
                properties:
                  key:
                    default: ca.crt
                    description: The key that holds the certificates.
                    type: string
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              keyHeader:
                description: >-
                  A header to send the bare key in, such as api-key for Azure OpenAI. The default
                  is the API's own.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be a header's name
                  rule: self.matches('^[A-Za-z][-A-Za-z0-9]*$')
              keySecretRef:
                description: >-
                  The entry of a Secret that holds the API key. Omit it for a server that needs
                  none.
                properties:
                  key:
                    description: The entry's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - key
                - name
                type: object
              prices:
                additionalProperties:
                  description: US dollars for a million tokens.
                  properties:
                    cacheWrite:
                      description: >-
                        Input that is written to the prompt cache, where the provider reports that. The
                        default is 1.25 times input. Anthropic's write for an hour costs 1.6 times this.
                      format: double
                      maximum: 1000000.0
                      minimum: 0.0
                      type: number
                    cachedInput:
                      description: Input that is read from the prompt cache. The default is input.
                      format: double
                      maximum: 1000000.0
                      minimum: 0.0
                      type: number
                    input:
                      description: Input that is not cached.
                      format: double
                      maximum: 1000000.0
                      minimum: 0.0
                      type: number
                    longPrompt:
                      description: The surcharge for a call with a long prompt.
                      properties:
                        above:
                          description: >-
                            A call with more input tokens than this, cached ones included, has these prices
                            for all its tokens.
                          format: int64
                          maximum: 1000000000.0
                          minimum: 1.0
                          type: integer
                        input:
                          description: Input that is not cached. The cache's prices rise by the same factor.
                          format: double
                          maximum: 1000000.0
                          minimum: 0.0
                          type: number
                        output:
                          description: Output, including reasoning.
                          format: double
                          maximum: 1000000.0
                          minimum: 0.0
                          type: number
                      required:
                      - above
                      - input
                      - output
                      type: object
                    output:
                      description: Output, including reasoning.
                      format: double
                      maximum: 1000000.0
                      minimum: 0.0
                      type: number
                  required:
                  - input
                  - output
                  type: object
                description: >-
                  Prices by the model's name in the request, or by a glob. The exact name wins,
                  then the longest glob. A request for the tier priority or the speed fast has the
                  name MODEL@priority or MODEL@fast.
                maxProperties: 128
                type: object
              proxy:
                description: An HTTP proxy that takes CONNECT, through which every call goes.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: must be an http:// or https:// URL without a user name or a path
                  rule: self.matches('^https?://[^/?#@ ]+/?$')
              unmeteredRoutes:
                description: "Other routes that agents may call, which are neither metered nor replayed: a method and a glob of the path after /v1, such as \"GET /models\"."
                items:
                  maxLength: 128
                  type: string
                  x-kubernetes-validations:
                  - message: must be a method and a path, such as GET /models
                    rule: self.matches('^(GET|POST|PUT|PATCH|DELETE) /[-A-Za-z0-9_./*]*$')
                maxItems: 32
                type: array
              url:
                description: >-
                  The base URL, as the API's own SDK takes it. A query is sent with every call.
                  The default is that of OpenAI or Anthropic.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: must be an http:// or https:// URL without a user name
                  rule: self.matches('^https?://[^/?#@ ]+([/?][^# ]*)?$')
            required:
            - api
            type: object
          status:
            default:
              observedGeneration: -1
            description: The result of the latest check.
            properties:
              conditions:
                description: Ready, with the cause if it is false.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                default: -1
                description: The generation of the spec that was checked; -1 until then.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: ModelProvider
        type: object
    served: true
    storage: true
    subresources:
      status: {}
