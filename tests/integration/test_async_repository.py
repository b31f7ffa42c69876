"""The async repository, and the example application."""

import asyncio
import inspect
import runpy
import threading

import pytest
from sqlalchemy.ext.asyncio import AsyncSession

from tests.support.samples import BAG_OF_WORDS_MODEL, ROOT, get_ids, make_ticket
from ticketsearch import AsyncTicketRepository, InputError, TicketRepository, connect_async

pytestmark = [pytest.mark.model(BAG_OF_WORDS_MODEL), pytest.mark.usefixtures("embedding_server")]


def test_async_results_match_sync_and_event_loop_is_not_blocked(tickets, embedding_server, monkeypatch):
    build_response = embedding_server.build_response

    async def main():
        loop = asyncio.get_running_loop()

        def respond_after_loop_iteration(*request):
            loop_ran = threading.Event()
            loop.call_soon_threadsafe(loop_ran.set)
            return build_response(*request) if loop_ran.wait(10) else (400, {}, {})

        engine = connect_async()
        with monkeypatch.context() as patch:
            patch.setattr(embedding_server, "build_response", respond_after_loop_iteration)
            async with AsyncSession(engine) as session, session.begin():
                repository = AsyncTicketRepository(session)
                assert await repository.save_all(
                    [make_ticket("1", "printer jam"), make_ticket("2", "vpn")]
                ) == (2, 2)
                with pytest.raises(InputError):
                    await repository.search("")
                hits = await repository.search("printer")
        await engine.dispose()
        return hits

    hits = asyncio.run(main())
    assert get_ids(hits) == ["1", "2"]
    assert [hit.to_dict() for hit in hits] == [hit.to_dict() for hit in tickets.search("printer")]


def test_async_repository_has_every_method_except_all():
    def list_public_methods(repository):
        return {name for name, _ in inspect.getmembers(repository, callable) if not name.startswith("_")}

    assert list_public_methods(TicketRepository) - list_public_methods(AsyncTicketRepository) == {"all"}


@pytest.mark.one_server("the example creates a local table in its transaction")
def test_example_application(tickets, capsys):
    runpy.run_path(str(ROOT / "examples" / "helpdesk.py"), run_name="__main__")
    assert capsys.readouterr().out == "CASE-1 A nyomtató fix IP-címet kapott.\n"
    assert tickets.count() == 0
