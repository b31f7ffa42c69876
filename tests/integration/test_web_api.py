"""The HTTP API, against the real server and database."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import quote

import httpx2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from scipy import stats

from tests.support.embedding_server import EmbeddingServer, build_error_reply
from tests.support.postgres import run_sql
from tests.support.web_server import run_server
from ticketsearch import Ticket, connect, top_k_search
from ticketsearch.errors import InputError
from ticketsearch.web import label_schemas, schemas
from ticketsearch.web.hit_views import build_hit_views
from ticketsearch.web.links import TicketUrlTemplate
from ticketsearch.worker import Worker

VECTORS = {
    "d1": [1, 0.1, 0],
    "d2": [0.9, 0.15, 0.05],
    "d3": [0, 1, 0.1],
    "d4": [0.05, 0.95, 0],
    "d5": [0.1, 0, 1],
}
TITLES = ["Printer offline", "Printer jams", "Jelszó lejárt", "Elfelejtett jelszó", "VPN drops"]
TICKET = {"title": "Mouse is stuck", "status": "solved"}
JSON_HEADERS = {"Content-Type": "application/json"}


@pytest.fixture
def api(engine):
    with (
        run_server(engine, ticket_url="https://helpdesk.example.com/{id}") as base_url,
        httpx2.Client(base_url=f"{base_url}api", trust_env=False, timeout=60) as client,
    ):
        yield client


@pytest.fixture
def populated_api(api):
    batch = [
        {"id": key, "title": title, "status": "solved", "category": title.split()[0], "vector": vector}
        | {"created_at": f"2026-01-0{key[1]}", "attributes": {"floor": int(key[1])}}
        for (key, vector), title in zip(VECTORS.items(), TITLES, strict=True)
    ]
    assert api.post("tickets", json=batch).json() == {"written": 5, "embedded": 5}
    return api


def validate_response(response, model):
    """Assert that `response` has exactly the fields of `model`, and return its JSON."""
    assert response.status_code == 200, response.text
    model.model_validate_json(response.content, strict=True, extra="forbid")
    return response.json()


def get_hit_ids(response):
    return [hit["id"] for hit in validate_response(response, schemas.HitList)["hits"]]


def assert_error(response, status, message):
    assert (response.status_code, list(response.json())) == (status, ["error"]), response.text
    assert message in response.json()["error"]
    assert "\n" not in response.json()["error"]


def test_search_matches_numpy_and_repository(populated_api, tickets):
    hits = populated_api.post("search", json={"vector": [0.8, 0.2, 0], "mode": "semantic"}).json()["hits"]
    expected = top_k_search(list(VECTORS.values()), list(VECTORS), [0.8, 0.2, 0], 5)
    assert [hit["id"] for hit in hits] == [key for key, _ in expected] == ["d2", "d1", "d4", "d3", "d5"]
    assert [hit["cosine"] for hit in hits] == pytest.approx([cosine for _, cosine in expected], abs=1e-6)

    options = {"k": 3, "before": "2026-06-01"}
    result = validate_response(
        populated_api.post("search", json={"text": "jelszo", "vector": [1, 1, 0], **options}), schemas.HitList
    )
    assert result["hits"] == [hit.to_dict() for hit in tickets.search("jelszo", vector=[1, 1, 0], **options)]
    result = validate_response(populated_api.post("similar", json={"id": "d1", **options}), schemas.HitList)
    assert result["hits"] == [hit.to_dict() for hit in tickets.similar("d1", **options)]

    for filters, expected_ids in [
        ({"category": "Printer"}, ["d1", "d2"]),
        ({"after": "2026-01-05"}, ["d5"]),
        ({"before": "2026-01-02"}, ["d1"]),
        ({"attributes": {"floor": 3}}, ["d3"]),
        ({"category": "Printer", "exclude": "d1"}, ["d2"]),
        ({"status": "open"}, []),
    ]:
        assert (
            sorted(get_hit_ids(populated_api.post("search", json={"vector": [1, 1, 1], **filters})))
            == expected_ids
        )
    assert get_hit_ids(populated_api.post("search", json={"text": "VPN\0 " + "log text\n" * 230_000})) == [
        "d5"
    ]


def test_ticket_id_round_trip(api):
    api.put("tickets/7", json=TICKET)

    @given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=20))
    @example("7\n")
    @example("owner/repo#7?x=%2F")
    @example("..")
    def check_round_trip(key):
        if not key.strip() or key == "7":
            return
        path = "tickets/" + quote(key, safe="").replace(".", "%2E")
        assert api.put(path, json=TICKET).json() == {"written": 1, "embedded": 0}
        stored = validate_response(api.get(path), schemas.StoredTicket)
        assert stored == Ticket(id=key, **TICKET).to_dict()
        assert api.put(path, json=stored).json()["written"] == 0
        assert api.delete(path).status_code == 204
        assert_error(api.get(path), 404, "There is no ticket")

    check_round_trip()
    assert api.get("tickets/7").status_code == 200


def test_invalid_requests_return_one_line_errors_and_write_nothing(populated_api, tickets):
    valid_ticket = {"id": "new", **TICKET}
    label = {"text": "printer", "ticket_id": "d1", "relevance": 1, "judge": "tester"}
    for method, path, body, status, message in [
        ("POST", "search", {}, 422, "`text`, a `vector`"),
        ("POST", "search", {"text": " "}, 422, "empty"),
        ("POST", "search", {"text": "a", "k": 0}, 422, "k: "),
        ("POST", "search", {"text": "a", "k": 1001}, 422, "1000"),
        ("POST", "search", {"text": "a", "catgory": "x"}, 422, "catgory"),
        ("POST", "search", {"text": "a", "status": "done"}, 422, "solved, open"),
        ("POST", "search", {"text": "a", "before": "yesterday"}, 422, "before must be a time"),
        ("POST", "search", {"text": "a", "mode": "semantic"}, 422, "vector"),
        ("POST", "search", {"vector": [0, 0, 0]}, 422, "zero"),
        ("POST", "search", {"vector": [1, 2]}, 422, "2 dimensions"),
        ("POST", "search", '{"vector": [NaN, 1, 1]}', 422, "NaN"),
        ("POST", "search", {"vector": [1, 2, 3], "model": "external:other:3"}, 422, "external:test:3"),
        ("POST", "search", '{"text": ', 400, "not JSON"),
        ("POST", "search", b'{"text": "\xff"}', 400, "body"),
        ("POST", "search", '{"\\ud800\\n": 1}', 422, ""),
        ("POST", "display/search", {"text": "a", "k": 101}, 422, "100"),
        ("POST", "similar", {"id": "absent"}, 404, "absent"),
        ("POST", "display/ticket", {"id": "absent"}, 404, "absent"),
        ("PUT", "tickets/new", {"status": "solved"}, 422, "neither a title nor a description"),
        ("PUT", "tickets/other", valid_ticket, 422, "'other'"),
        ("POST", "tickets", [valid_ticket, {"id": "bad", "status": "solved"}], 422, "'bad'"),
        ("POST", "tickets", [valid_ticket, {**valid_ticket, "vector": [1, 0, 0]}], 422, "every ticket"),
        (
            "POST",
            "tickets",
            [{**valid_ticket, "vector": [1, 0, 0]}, {**valid_ticket, "vector": [1]}],
            422,
            "ector",
        ),
        ("POST", "tickets", [valid_ticket] * 1001, 422, "1000"),
        ("DELETE", "tickets/absent", None, 404, "absent"),
        ("POST", "labels", {**label, "ticket_id": "absent"}, 404, "absent"),
        ("POST", "labels", {**label, "judge": " "}, 422, "judge"),
        ("POST", "labels", {**label, "query_id": "q"}, 422, "either"),
        ("POST", "labels", {**label, "text": None, "query_id": "q"}, 404, "no query"),
        ("GET", "quality?mode=semantic", None, 422, "no vectors"),
        ("GET", "absent", None, 404, "openapi.json"),
        ("PATCH", "tickets/d1", None, 405, "openapi.json"),
    ]:
        content = body if isinstance(body, str | bytes) else json.dumps(body)
        assert_error(
            populated_api.request(method, path, content=content, headers=JSON_HEADERS), status, message
        )
    assert tickets.count() == 5
    assert populated_api.get("labels").json() == {"labels": []}


def test_arbitrary_bodies_cause_no_server_error(populated_api):
    text = st.text(st.characters(exclude_categories=[]), max_size=8) | st.sampled_from(
        ["d1", "solved", "\0", "\ud800"]
    )
    value = st.recursive(
        text | st.none() | st.floats() | st.integers(),
        lambda inner: st.lists(inner) | st.dictionaries(text, inner),
    )
    routes = [
        ("search", schemas.SearchRequest, {"text": "printer"}),
        ("display/search", schemas.SearchRequest, {"text": "printer"}),
        ("similar", schemas.SimilarRequest, {"id": "d1"}),
        ("display/ticket", schemas.TicketDetailRequest, {"id": "d1"}),
        (
            "labels",
            label_schemas.LabelRequest,
            {"text": "a", "ticket_id": "d1", "relevance": 1, "judge": "tester"},
        ),
        ("labels/withdraw", label_schemas.WithdrawRequest, {"text": "a", "ticket_id": "d1"}),
        ("tickets/new", schemas.SaveTicketRequest, TICKET),
    ]

    @given(st.data(), text | value)
    def check_request(data, field_value):
        for path, model, body in routes:
            content = json.dumps({**body, data.draw(st.sampled_from(list(model.model_fields))): field_value})
            response = populated_api.request(
                "PUT" if "new" in path else "POST", path, content=content, headers=JSON_HEADERS
            )
            assert response.status_code in (200, 204, 404, 409, 422), (path, content, response.text)

    check_request()


def test_display_renders_highlights_and_truncates(api):
    log = "starting up the nightly job\n" * 40 + "failed with ORA-00942 in step two\n" + "more\n" * 50_000
    mail = {
        "description": "<div><p>A <b>jelszavam</b> nem j&oacute;.</p></div>",
        "resolution": "h2. Reset\n* új jelszó",
    }
    api.put("tickets/a%2F1", json={"title": "Belépés", "status": "solved", **mail})
    api.put("tickets/log", json={"title": "Nightly job", "description": log, "status": "solved"})

    result = validate_response(api.post("display/search", json={"text": "jelszo nem"}), schemas.SearchView)
    [hit] = result["hits"]
    assert (hit["description"], hit["resolution"]) == ("A jelszavam nem jó.", "Reset\n• új jelszó")
    assert (hit["url"], hit["cut"]) == ("https://helpdesk.example.com/a%2F1", [])
    assert result["marked"] == ["jelszavam", "jelszó"]
    assert api.get("tickets/a%2F1").json()["description"] == mail["description"]

    result = api.post("display/search", json={"text": "ora-00942"}).json()
    assert "ORA-00942" in result["hits"][0]["description"][:60]
    assert (result["hits"][0]["cut"], result["marked"]) == (["description"], ["00942", "ORA"])
    detail = validate_response(api.post("display/ticket", json={"id": "log"}), schemas.TicketDetail)
    assert (detail["description"], detail["cut"], detail["marked"]) == (log[:200_000], ["description"], [])


def test_judges_save_and_withdraw_their_own_votes(populated_api):
    key = {"text": "printer trouble", "ticket_id": "d1"}

    def get_votes():
        hits = populated_api.post("display/search", json={"text": " Printer  trouble!"}).json()["hits"]
        return {(hit["id"], vote["judge"], vote["relevance"]) for hit in hits for vote in hit["votes"]}

    for relevance, judge in [(0, "first"), (1, "first"), (0, "second")]:
        vote = {**key, "relevance": relevance, "judge": judge}
        assert populated_api.post("labels", json=vote).status_code == 204
    assert len(validate_response(populated_api.get("labels"), label_schemas.LabelList)["labels"]) == 2
    assert_error(populated_api.post("labels", json={**vote, "vector": [1, 0]}), 422, "dimensions")
    assert_error(populated_api.post("labels/withdraw", json=key), 422, "judge")
    populated_api.post("labels/withdraw", json={**key, "judge": "third"})
    assert get_votes() == {("d1", "first", 1), ("d1", "second", 0)}
    populated_api.post("labels/withdraw", json={**key, "judge": "first"})
    assert get_votes() == {("d1", "second", 0)}
    assert populated_api.post("labels/withdraw", json=key).status_code == 204
    assert populated_api.get("labels").json() == {"labels": []}


def test_quality_ignores_partly_judged_searches(populated_api):
    text = "printer vpn jelszó"
    hits = populated_api.post("search", json={"text": text, "k": 4}).json()["hits"]
    for rank, expected_count in [(3, 0), (2, 0), (1, 0), (0, 1)]:
        vote = {"text": text, "ticket_id": hits[rank]["id"], "relevance": 1, "judge": "tester"}
        populated_api.post("labels", json=vote)
        assert populated_api.get("quality").json()["queries"] == expected_count


def test_quality_matches_pooled_labels(populated_api):
    assert validate_response(populated_api.get("quality"), label_schemas.QualityReport)["precision"] == []
    texts = ["printer offline", "jelszó lejárt", "vpn", "printer jams"]
    assert validate_response(
        populated_api.post("labels/pool", json={"texts": texts, "k": 1}), label_schemas.PoolResult
    ) == {"added": 4}
    second = populated_api.get("labels/waiting?skip=1").json()["next"]
    seen = []
    while pair := validate_response(populated_api.get("labels/waiting"), label_schemas.PendingLabels)["next"]:
        seen.append(pair)
        label = {"query_id": pair["query"]["id"], "ticket_id": pair["ticket"]["id"], "judge": "tester"}
        populated_api.post("labels", json={**label, "relevance": int(pair["query"]["text"] != "vpn")})
    assert (len(seen), seen[1]) == (4, second)

    quality = validate_response(populated_api.get("quality?mode=keyword"), label_schemas.QualityReport)
    assert (quality["queries"], quality["unjudged"]) == (4, 3)
    assert [entry["mean"] for entry in quality["precision"]] == pytest.approx(0.75 / np.arange(1, 11))
    exact = stats.binomtest(3, 4).proportion_ci()
    assert [quality["precision"][0][end] for end in ("low", "high")] == pytest.approx(list(exact))
    assert populated_api.post("labels/pool", json={"k": 10}).json() == {"added": 3}


@pytest.mark.model("openai:words:16")
def test_immediate_and_deferred_embedding_and_model_outage(api, engine, monkeypatch):
    with EmbeddingServer() as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        assert api.put("tickets/now", json=TICKET).json() == {"written": 1, "embedded": 1}
        assert api.put("tickets/later?defer=true", json=TICKET).json() == {"written": 1, "embedded": 0}
        query = {"text": "Mouse is stuck", "mode": "semantic"}
        assert get_hit_ids(api.post("search", json=query)) == ["now"]
        assert get_hit_ids(api.post("search", json={"text": "mouse", "mode": "keyword"})) == ["later", "now"]
        Worker(engine).drain()
        assert get_hit_ids(api.post("search", json=query)) == ["later", "now"]

        model.replies.append(build_error_reply(400, "Out of order"))
        assert_error(api.post("search", json={"text": "keyboard"}), 503, "openai:words:16")


@pytest.mark.one_server("sets the database read-only")
def test_read_only_database_rejects_only_writes(populated_api, url, engine):
    label = {"text": "printer", "ticket_id": "d1", "relevance": 1, "judge": "tester"}
    populated_api.post("labels", json=label)
    run_sql(url, f"ALTER DATABASE {conninfo_to_dict(url)['dbname']} SET default_transaction_read_only = on")
    engine.dispose()
    for path in ("health", "status", "overview", "quality", "labels/waiting", "tickets/d1"):
        assert populated_api.get(path).status_code == 200
    assert (
        len(
            validate_response(populated_api.post("display/similar", json={"id": "d1"}), schemas.HitViewList)[
                "hits"
            ]
        )
        == 4
    )
    assert len(populated_api.post("display/search", json={"text": "printer"}).json()["hits"]) == 2
    assert_error(populated_api.post("labels", json=label), 503, "read-only")
    assert_error(populated_api.put("tickets/new", json=TICKET), 503, "read-only")


def test_database_outage_and_recovery(url, cluster):
    settings = conninfo_to_dict(url)
    password, name = settings.get("password", "very-secret"), settings["dbname"]
    engine = connect(make_conninfo(url, password=password))
    with run_server(engine) as base_url, httpx2.Client(base_url=f"{base_url}api", trust_env=False) as api:
        assert validate_response(api.get("health"), schemas.HealthStatus) == {"status": "ok"}
        assert api.get("status").json()["healthy"]
        run_sql(
            cluster.url,
            f"ALTER DATABASE {name} ALLOW_CONNECTIONS false",
            f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'",
        )
        search_response, status = api.post("search", json={"text": "printer"}), api.get("status")
        assert_error(search_response, 503, "database")
        assert_error(api.get("health"), 503, "does not answer")
        assert_error(status, 503, "database")
        assert f"={password}" not in search_response.text + status.text
        run_sql(cluster.url, f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert get_hit_ids(api.post("search", json={"text": "printer"})) == []
    engine.dispose()


def test_concurrent_requests_exceeding_pool_size(populated_api, url):
    engine = connect(url, pool_size=2, max_overflow=0)
    with (
        run_server(engine) as base_url,
        httpx2.Client(base_url=f"{base_url}api", trust_env=False, timeout=60) as api,
    ):
        requested_ids = list(VECTORS) * 13
        with ThreadPoolExecutor(32) as pool:
            bodies = [{"vector": VECTORS[key], "k": 1, "mode": "semantic"} for key in requested_ids]
            responses = list(pool.map(lambda body: get_hit_ids(api.post("search", json=body)), bodies))
    engine.dispose()
    assert responses == [[key] for key in requested_ids]


def test_overview_counts(populated_api):
    populated_api.put("tickets/open", json={**TICKET, "status": "open", "category": "Printer"})
    overview = validate_response(populated_api.get("overview"), schemas.Overview)
    assert (overview["modes"], overview["statuses"]) == (["keyword"], {"solved": 5, "open": 1})
    assert (overview["categories"][0], len(overview["categories"])) == ("Printer", 4)


@pytest.mark.parametrize(
    ("template", "link"),
    [
        (None, None),
        ("https://example.com/t/{id}", "https://example.com/t/b2%2F%C3%A9%20%2317"),
        ("http://example.com/t?id={number}", "http://example.com/t?id=17"),
        ("https://example.com/#{sys id}/{number}", "https://example.com/#%7Bid%7D%26/17"),
        ("https://example.com/{absent}", None),
    ],
)
def test_ticket_url_template(template, link):
    assert (
        TicketUrlTemplate(template).build_url(Ticket(id="b2/é #17", attributes={"sys id": "{id}&"})) == link
    )


@pytest.mark.parametrize("template", ["{id}", "javascript:{id}", "https://{id}/", "https://example.com/"])
def test_ticket_url_template_requires_literal_host_and_placeholder(template):
    with pytest.raises(InputError, match="TICKETSEARCH_TICKET_URL"):
        TicketUrlTemplate(template)


def test_display_puts_strong_hits_first_and_counts_those_beyond_k(api, tickets):
    tickets.save_all(Ticket(id=f"P-{index}", title="Printer offline", status="solved") for index in range(30))
    tickets.session.commit()
    result = validate_response(
        api.post("display/search", json={"text": "printer offline", "k": 2}), schemas.SearchView
    )
    assert (len(result["hits"]), result["strong_count"], result["has_more"]) == (2, 30, True)

    hits = [replace(hit, strong=index % 2 == 1) for index, hit in enumerate(tickets.search("printer", 4))]
    views = build_hit_views(tickets, TicketUrlTemplate(), hits, "printer", k=3)["hits"]
    assert [view["id"] for view in views] == [hits[index].ticket.id for index in (1, 3, 0)]
