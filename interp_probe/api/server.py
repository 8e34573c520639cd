"""Serves the investigator's tools over the Model Context Protocol, on standard input and output."""

import json
import threading
from contextlib import ExitStack
from functools import cached_property
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from interp_probe.analyses.investigate import Investigation
from interp_probe.analyses.investigation import toolbox, tools
from interp_probe.api.commands import saved
from interp_probe.config import StudySettings
from interp_probe.errors import InterpProbeError
from interp_probe.llm import agent, prompts
from interp_probe.llm.messages import tool_name
from interp_probe.results.latents import ToolCall
from interp_probe.runs import folders, records

LEADER = "an MCP client"
CLOSED = (
    "The investigation is closed, since its held-out rows have been shown. Start the server again."
)


class Session:
    """One investigation. It opens at the first call, as a client will not wait long to connect."""

    def __init__(self, settings: StudySettings, stack: ExitStack):
        self.settings, self._stack = settings, stack
        self._closed, self._lock = False, threading.Lock()

    def call(self, name: str, arguments: dict[str, Any]) -> str:
        with self._lock:
            if self._closed:
                raise InterpProbeError(CLOSED)
            start, folder, investigation, experiment = self._opened
            result = agent.use(experiment, {"name": name, "arguments": arguments})
            experiment.transcript.append(ToolCall(tool=name, arguments=arguments, result=result))
            if experiment.submitted is None:
                return json.dumps(result, ensure_ascii=False)
            saved(start, investigation.conclude(LEADER, experiment.transcript), folder)
            self._closed = True
            self._stack.close()
            return (folder / "report.md").read_text(encoding="utf-8")

    @cached_property
    def _opened(self) -> tuple[Any, Any, Investigation, agent.Experiment]:
        start = records.header("investigate", self.settings)
        with ExitStack() as attempt:
            folder = attempt.enter_context(folders.claim(self.settings.out, start))
            investigation = Investigation(self.settings)
            self._stack.push(attempt.pop_all())
        return start, folder, investigation, investigation.toolbox.experiment()


def serve(settings: StudySettings) -> None:
    with ExitStack() as stack:
        anyio.run(_serve, Session(settings, stack))


async def _serve(session: Session) -> None:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        listed = [
            types.Tool(
                name=tool_name(own), description=own.__doc__, input_schema=own.model_json_schema()
            )
            for own in tools.TOOLS + (agent.Submit,)
        ]
        return types.ListToolsResult(tools=listed)

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            text, failed = (
                await anyio.to_thread.run_sync(session.call, params.name, params.arguments or {}),
                False,
            )
        except (InterpProbeError, OSError) as error:
            text, failed = str(error), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    values = {"rounds": None, "findings": toolbox.MOST_FINDINGS, "overview": None}
    server = Server(
        "interp-probe",
        version=version("interp-probe"),
        instructions=prompts.build("investigate", None, values).system,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())
