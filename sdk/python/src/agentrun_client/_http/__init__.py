"""The connection to the runtime: HTTP messages, and blocking and asyncio transports."""
