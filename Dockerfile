ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
# The binary is copied into agents' images, which may have no libc, so it is linked statically.
# Naming the target keeps that flag away from procedural macros, which cannot be static.
RUN RUSTFLAGS='-C target-feature=+crt-static' cargo build --locked --release --target host-tuple --bin agentrun \
    && install "target/$(rustc --print host-tuple)/release/agentrun" /agentrun-bin

FROM ${RUNTIME_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /agentrun-bin /agentrun-bin
USER 65532:65532
ENTRYPOINT ["/agentrun-bin"]
