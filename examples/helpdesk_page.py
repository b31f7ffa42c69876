"""A page for the application in helpdesk.py, with ticketsearch's panel beside each case.

    ticketsearch serve --allow-frame http://127.0.0.1:8001
    python examples/helpdesk_page.py

The page stores its cases in your database and has no sign-in. A real application would send
TICKETSEARCH_SEARCH_TOKEN only to its signed-in agents.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from html import escape
from string import Template
from typing import Annotated
from urllib.parse import urlencode

import uvicorn
from fastapi import Body, FastAPI, HTTPException
from fastapi.responses import HTMLResponse
from helpdesk import Base, open_case
from sqlalchemy.ext.asyncio import AsyncSession

from ticketsearch import AsyncTicketRepository, connect_async

PAGE = Template("""<!doctype html>
<title>Example helpdesk</title>
<body style="display: grid; grid-template-columns: 1fr 24rem; gap: 2rem; font-family: system-ui">
<main>$content</main>
<iframe title="Similar tickets" src="$panel_url" data-token="$token" allow="clipboard-write"></iframe>
<script>
  const frame = document.querySelector("iframe");
  const form = document.querySelector("form");
  const updatePanel = () => frame.contentWindow.postMessage(
    { type: "ticketsearch:update", token: frame.dataset.token || undefined, text: form?.problem.value },
    new URL(frame.src).origin,
  );
  frame.addEventListener("load", updatePanel);
  form?.addEventListener("input", updatePanel);
  addEventListener("message", ({ source, data }) => {
    if (source === frame.contentWindow && data.type === "ticketsearch:resize") frame.height = data.height;
  });

  form?.addEventListener("submit", async (event) => {
    event.preventDefault();
    const request = { method: "POST", headers: { "Content-Type": "application/json" } };
    const response = await fetch("/cases", { ...request, body: JSON.stringify(form.problem.value) });
    if (response.ok) location = "/cases/" + (await response.json());
  });
</script>""")
NEW_CASE_FORM = """<h1>New case</h1>
<form><label>Problem<br><textarea name="problem" rows="8" cols="50" required></textarea></label>
<p><button>Open case</button></form>"""


def create_app(ticketsearch_url: str = "http://127.0.0.1:8000/") -> FastAPI:
    """Return the application, which embeds the panel of the server at `ticketsearch_url`."""
    engine = connect_async()

    @asynccontextmanager
    async def manage_database(_: FastAPI) -> AsyncIterator[None]:
        async with engine.begin() as connection:
            await connection.run_sync(Base.metadata.create_all)
        yield
        await engine.dispose()

    app = FastAPI(lifespan=manage_database, openapi_url=None)

    def render_page(content: str, **panel_options: str) -> HTMLResponse:
        panel_url = escape(f"{ticketsearch_url}panel.html#{urlencode(panel_options)}")
        token = escape(os.environ.get("TICKETSEARCH_SEARCH_TOKEN", ""))
        return HTMLResponse(PAGE.substitute(content=content, panel_url=panel_url, token=token))

    @app.get("/")
    async def show_form() -> HTMLResponse:
        return render_page(NEW_CASE_FORM)

    @app.post("/cases")
    async def create_case(problem: Annotated[str, Body()]) -> str:
        async with AsyncSession(engine) as session, session.begin():
            ticket_id, _ = await open_case(session, "Support", problem)
        return ticket_id

    @app.get("/cases/{ticket_id}")
    async def show_case(ticket_id: str) -> HTMLResponse:
        async with AsyncSession(engine) as session:
            if (ticket := await AsyncTicketRepository(session).get(ticket_id)) is None:
                raise HTTPException(404)
        return render_page(
            f"<h1>{escape(ticket.id)}</h1><p>{escape(ticket.title or '')}</p>", ticket=ticket.id
        )

    return app


if __name__ == "__main__":
    uvicorn.run(create_app(), port=8001)
