PROFILE = release

# The targets share Cargo's lock and the machine's processors.
.NOTPARALLEL:
.PHONY: help try demo demo-check test test-cluster test-models test-frameworks soak simulate simulate-mutants fuzz compat wheel install-check lint image generate check-generated dockerfile-check chaos bench

# Only the command line chooses a cluster or an image: the environment often has such names too.
given = $(if $(filter command line,$(origin $(1))),$(if $($(1)),$(2) '$($(1))'))

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-18s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)

try: ## Watch a run survive kill -9, in local mode; needs only Rust and Python
	@hack/try

demo: ## Watch a run survive its node, or `try` where no cluster can start; on a cluster of yours: CONTEXT=name [IMAGE=repo:tag] [S3_IMAGE=...]
	@hack/demo $(call given,CONTEXT,--context) $(call given,IMAGE,--image) $(call given,S3_IMAGE,--s3-image)

demo-check: ## Run the demo's CONTEXT path against the test cluster
	@hack/demo-check

test: ## Run every test that needs no cluster; or any that you name: ARGS="cargo ..." or ARGS="pytest ..."
	@hack/test $(ARGS)

test-cluster: ## Run every test that needs the cluster, on a new one; or only those of CI: ARGS=--core
	@hack/test-cluster $(ARGS)

test-models: ## Test the gateway with Claude Code, Codex, llama.cpp, and each SDK killed at every point; or some: ARGS="-k codex"
	@hack/test-models $(ARGS)

test-frameworks: ## Run the frameworks' own suites on the adapters, and their other versions; or some: ARGS="-k graphs"
	@hack/test-frameworks $(ARGS)

chaos: ## Put 200 runs with payments through 100 random faults; ARGS="--seed N" repeats them
	@hack/chaos $(ARGS)

soak: ## Kill each Python example 100 times in local mode, and 500 generated agents
	@hack/soak

simulate: ## Play 100,000 simulated histories; or others: ARGS="--count N --first SEED" or ARGS="--seed SEED"
	@hack/simulate $(ARGS)

simulate-mutants: ## Take safeguards out of the source in turn, and see the simulation notice
	@hack/simulate --mutants

fuzz: ## Fuzz every parser, for SECONDS=60 each; or only some: ARGS="protocol slots python"
	@hack/fuzz $(call given,SECONDS,--seconds) $(ARGS)

compat: ## Check this tree against release 423e92d: upgrade, rollback, its client and its Rust paths
	@hack/compat

wheel: ## Write the wheels of the programs and of the client to target/dist; PROFILE=dev is quicker
	@hack/wheel $(PROFILE)

install-check: ## Install the wheels outside the checkout, with no Rust, and run an agent; PROFILE=dev is quicker
	@hack/install-check $(PROFILE)

lint: ## Run every formatter, linter and type checker, and check-generated
	@hack/lint

image: ## Write target/image/agentrun.tar; PROFILE=dev packs the debug binary
	@hack/image $(PROFILE)

generate: ## Generate the CRDs, in crds/ and in the chart, and docs/openapi.yaml
	@hack/generate

check-generated: ## Fail if the CRDs or docs/openapi.yaml differ from the Rust types
	@hack/generate --check

dockerfile-check: ## Build the Dockerfile with buildah, and run the result
	@hack/dockerfile-check

bench: ## Run the benchmarks with the release binaries; or only some: ARGS="gateway adapters graphs typescript growth protocol python recovery resuming opening viewing family scale"
	@hack/bench $(ARGS)
