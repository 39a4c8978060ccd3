# Build it in the root of the checkout:
#   docker build --file examples/vercel-ai-agent/Dockerfile --tag agentrun.local/vercel-ai-agent:dev .
FROM docker.io/library/node:22-slim
WORKDIR /app
COPY sdk/typescript sdk/typescript
COPY examples/vercel-ai-agent examples/vercel-ai-agent
RUN npm ci --prefix sdk/typescript && npm install --prefix examples/vercel-ai-agent
USER 1000:1000
