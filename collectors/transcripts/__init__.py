"""What was said and called in a provider's messages?

`messages` recognises a message's format and hands it to `chat`, `responses`, `langchain`, `pydantic_ai` or `autogen`,
with `blocks` and `tool_blocks` for its content; `exchanges` does the same for whole requests and responses, and
`states` for what a framework returns. All of them give `events`; `signs` notices calls that none of them read, and
`usage_objects` reads each call's `usage`. `turns` cuts the events into turns and makes run records of them: `pairing`
gives each call its result, and `answers` finds answers that were given as calls. `mcp` makes run records directly from
MCP's messages, which hold only tool calls. `plain` is a short cut past the readers, for the commonest messages.
"""
