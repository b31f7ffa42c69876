"""The ticket repository for asyncio. It runs TicketRepository's code, with the model in a thread."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate

from sqlalchemy.ext.asyncio import AsyncSession

from ticketsearch.repositories.tickets import TicketRepository


def _make_async[**P, R](
    method: Callable[Concatenate[TicketRepository, P], R],
) -> Callable[Concatenate[AsyncTicketRepository, P], Coroutine[Any, Any, R]]:
    @functools.wraps(method)
    async def run_async(self: AsyncTicketRepository, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await self.session.run_sync(
            lambda session: method(TicketRepository(session, self.model), *args, **kwargs)
        )

    return run_async


class AsyncTicketRepository:
    """TicketRepository for an AsyncSession, with the same parameters, methods and errors."""

    def __init__(self, session: AsyncSession, model: str | None = None) -> None:
        self.session = session
        self.model = model

    save = _make_async(TicketRepository.save)
    save_all = _make_async(TicketRepository.save_all)
    get = _make_async(TicketRepository.get)
    get_many = _make_async(TicketRepository.get_many)
    count = _make_async(TicketRepository.count)
    ids_before = _make_async(TicketRepository.ids_before)
    delete = _make_async(TicketRepository.delete)
    delete_all = _make_async(TicketRepository.delete_all)
    search = _make_async(TicketRepository.search)
    search_many = _make_async(TicketRepository.search_many)
    select_hits = _make_async(TicketRepository.select_hits)
    similar = _make_async(TicketRepository.similar)
    classify = _make_async(TicketRepository.classify)
    find_open_matches = _make_async(TicketRepository.find_open_matches)
    matching_words = _make_async(TicketRepository.matching_words)
    extract_problems = _make_async(TicketRepository.extract_problems)
    prepare_query = _make_async(TicketRepository.prepare_query)
    embed = _make_async(TicketRepository.embed)
    current_model = _make_async(TicketRepository.current_model)
    encoder = _make_async(TicketRepository.encoder)
    refresh_statistics = _make_async(TicketRepository.refresh_statistics)
