ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
# This includes .cargo/config.toml, which makes the binary static.
COPY . .
RUN cargo build --locked --release --bin agentrun \
    && install "target/$(rustc --print host-tuple)/release/agentrun" /agentrun-bin

FROM ${RUNTIME_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /agentrun-bin /agentrun-bin
USER 65532:65532
ENTRYPOINT ["/agentrun-bin"]
