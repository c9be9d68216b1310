"""The SDK's stdio transport, with a limit on a message's size, and an answer to what it would pass over."""

import os
import re
from collections.abc import AsyncIterator
from typing import Any, cast

import anyio
import orjson
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

MOST_MESSAGE_BYTES = 2**20
_ID = rb'"id"\s*:\s*(-?[1-9]\d{0,14}|0|"[\w.:-]{1,100}")\s*'
# Clients put the id before the parameters or after them.
_ID_FIRST, _ID_LAST = re.compile(rb"\s*\{[^{]*?" + _ID + b","), re.compile(_ID + rb"\}\s*\Z")


class Wire:
    def __init__(self) -> None:
        """Takes stdin and stdout for good: from here on, whatever a library or a child prints goes to stderr."""
        self._in = os.fdopen(os.dup(0), "rb")
        self._out = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    async def serve(self, server: Server[Any]) -> None:
        async with stdio_server(cast(Any, self._messages()), anyio.wrap_file(self._out)) as (
            reading,
            writing,
        ):
            self._writing = writing
            await server.run(reading, writing, server.create_initialization_options())

    async def _messages(self) -> AsyncIterator[str]:
        while line := await self._read():
            if len(line) > MOST_MESSAGE_BYTES:
                too_long = f"a message may have at most {MOST_MESSAGE_BYTES:,} bytes"
                await self._refuse(types.INVALID_REQUEST, too_long, await self._skip_rest(line))
            elif line := line.removeprefix(b"\xef\xbb\xbf").strip():
                if fault := _fault(line):
                    await self._refuse(*fault, _id_in(line, line))
                else:
                    yield line.decode()

    async def _read(self) -> bytes:
        return await anyio.to_thread.run_sync(
            self._in.readline, MOST_MESSAGE_BYTES + 1, abandon_on_cancel=True
        )

    async def _skip_rest(self, head: bytes) -> Any:
        """Returns the message's id, so that its sender need not wait in vain."""
        tail = head
        while not tail.endswith(b"\n") and (more := await self._read()):
            tail = tail[-200:] + more
        return _id_in(head, tail)

    async def _refuse(self, code: int, message: str, request: Any) -> None:
        error = types.ErrorData(code=code, message=message)
        await self._writing.send(SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=request, error=error)))


def _fault(line: bytes) -> tuple[int, str] | None:
    try:
        message = orjson.loads(line)
    except ValueError as error:
        return types.PARSE_ERROR, f"the message is not JSON: {error}"
    if not (isinstance(message, dict) and message.keys() & {"method", "result", "error"}):
        return types.INVALID_REQUEST, "a message must be one JSON-RPC object, with a method"
    return None


def _id_in(head: bytes, tail: bytes) -> Any:
    found = _ID_FIRST.match(head[:500]) or _ID_LAST.search(tail[-200:])
    return orjson.loads(found[1]) if found else None
