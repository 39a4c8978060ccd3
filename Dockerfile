ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
# The programs are copied into agents' images, which may have no libc, so they are linked statically.
# Naming the target keeps that flag away from procedural macros, which cannot be static.
RUN RUSTFLAGS='-C target-feature=+crt-static' cargo build --locked --release --target host-tuple --bin agentrun --bin agentrun-verbs \
    && install "target/$(rustc --print host-tuple)/release/agentrun" /agentrun-bin \
    && install "target/$(rustc --print host-tuple)/release/agentrun-verbs" /agentrun-verbs

FROM ${RUNTIME_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /agentrun-bin /agentrun-verbs /
USER 65532:65532
ENTRYPOINT ["/agentrun-bin"]
