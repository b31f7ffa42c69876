"""Every Python, SQL and shell example of README.md, CONTRIBUTING.md and docs/.

A page's examples run in order. They share one database with the demo tickets, one Python namespace, and
one working directory with the files of tests/support/example_files.
"""

import os
import re
import shutil
from contextlib import nullcontext

import pytest

from tests.support.documentation import (
    EXECUTABLE_LANGUAGES,
    check_syntax,
    read_examples,
    run_example,
    start_command_server,
)
from tests.support.postgres import run_psql
from tests.support.samples import BAG_OF_WORDS_MODEL, ROOT, get_ids, save_demo_tickets
from ticketsearch import LabelRepository, Query
from ticketsearch.database.embedded.binaries import get_binary_directory
from ticketsearch.demo import DEMO_QUERY
from ticketsearch.settings import DEFAULT_MODEL
from ticketsearch.worker import Worker

PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])

# An example that contains one of these strings is only parsed, for the reason given.
NOT_RUN = {
    "pip install": "downloads every dependency; .ci/run installs the project",
    "docker compose": "needs a Docker engine",
    "python -m benchmarks.": "needs a data set, and takes minutes to hours",
    "ticketsearch db distribute": "needs a Citus cluster; see tests/integration/test_citus.py",
    "python -m migrations.generate": "writes to the checkout; tests/migrations checks its output",
}
# SQL with these role names creates or needs server-wide roles. tests/integration/test_roles.py runs it.
ROLE_PAGE, ROLE_NAME = "docs/operations.md", "tickets_reader"

# Small models replace large ones, and servers listen on loopback only.
SUBSTITUTIONS = {
    DEFAULT_MODEL: BAG_OF_WORDS_MODEL,
    "intfloat/multilingual-e5-base": "openai:other:48",
    "intfloat/e5-small-v2": BAG_OF_WORDS_MODEL,
    "--host 0.0.0.0": "--host 127.0.0.1",
}

pytestmark = pytest.mark.usefixtures("embedding_server")


@pytest.fixture(scope="module")
def command_directory():
    with start_command_server() as directory:
        yield directory


@pytest.fixture
def run_page(engine, cluster, command_directory, tmp_path, monkeypatch):
    """Run a page's examples, and return a function that finds an example's output by part of its code."""
    shutil.copytree(ROOT / "tests" / "support" / "example_files", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PGHOST", str(tmp_path))  # an empty URL must not reach libpq's default server
    monkeypatch.setenv("PATH", f"{command_directory}{os.pathsep}{get_binary_directory()}", prepend=os.pathsep)

    def run(page):
        outputs, namespace = {}, {}
        for example in list_runnable_examples(page):
            for old, new in SUBSTITUTIONS.items():
                example = example._replace(code=example.code.replace(old, new))
            print(example.code)  # shown if it fails
            with (
                cluster.create_database() if "$TEAM_URL" in example.code else nullcontext("") as team_url,
                Worker(engine).run_in_background() if "await_embedding(" in example.code else nullcontext(),
            ):
                monkeypatch.setenv("TEAM_URL", team_url)
                outputs[example.code] = run_example(example, namespace)
        return lambda part: next(output for code, output in outputs.items() if part in code)

    return run


@pytest.fixture
def demo_tickets(populate_once, session):
    populate_once(save_demo_tickets)
    LabelRepository(session).judge(Query.of(DEMO_QUERY), "DEMO-1", 1, "agent")
    session.commit()


def list_runnable_examples(page):
    return [
        example
        for example in read_examples(ROOT / page)
        if example.language in EXECUTABLE_LANGUAGES
        and not any(part in example.code for part in NOT_RUN)
        and not (page == ROLE_PAGE and example.language == "sql" and ROLE_NAME in example.code)
    ]


@pytest.mark.model(BAG_OF_WORDS_MODEL)
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page not in ("README.md", "docs/sql.md") and list_runnable_examples(page)],
)
def test_examples_succeed(page, demo_tickets, run_page, monkeypatch):
    monkeypatch.setenv("TICKETSEARCH_MODEL", BAG_OF_WORDS_MODEL)  # for the demo's own database
    run_page(page)


@pytest.mark.model(BAG_OF_WORDS_MODEL)
def test_readme_examples_find_their_tickets(run_page):
    get_output = run_page("README.md")
    assert "Feloldottam a zárolt fiókot." in get_output("ticketsearch import")
    assert "HD-1" in get_output("tickets.save(")


@pytest.mark.model
def test_psql_recipes_agree_with_the_repository(demo_tickets, run_page, url, tickets, session):
    expected_hybrid = [
        (hit.ticket.id, pytest.approx(hit.score, abs=1e-6)) for hit in tickets.search(DEMO_QUERY, 3)
    ]
    expected_similar = get_ids(tickets.similar("DEMO-1", 3, status="any"))
    session.rollback()
    get_output = run_page("docs/sql.md")

    def get_rows(part):
        return [line.split("|") for line in get_output(part).splitlines()]

    assert get_rows("elfelejtett jelszó")[0][0] == "DEMO-9"
    assert [(row[0], float(row[2])) for row in get_rows("\\set vector")] == expected_hybrid
    assert [row[0] for row in get_rows("status => 'any', k => 3")] == expected_similar
    assert get_rows("WHERE s.strong")[0][0:3:2] == ["DEMO-58", "DEMO-1"]
    problem_titles = {key: row[0] for row in get_rows("\\set problems") for key in row[-1].split()}
    assert problem_titles["DEMO-58"] == problem_titles["DEMO-1"] != problem_titles["DEMO-9"]
    assert len(get_rows("await_embedding(")) == 1 + 3
    assert get_rows("INSERT INTO") == [["HD-7", "0", "f"]]
    described = str(run_psql(url, "\\df+ ticketsearch.search\n\\d+ ticketsearch.tickets"))
    assert "match a query best" in described and "The solution." in described


def test_examples_that_are_not_run_have_valid_syntax():
    examples = [example for page in PAGES for example in read_examples(ROOT / page)]
    languages = {example.language for example in examples}
    assert languages <= EXECUTABLE_LANGUAGES | {"", "html", "ini", "json", "mermaid", "text", "toml"}
    for part in NOT_RUN:
        matching = [example for example in examples if part in example.code]
        assert matching, f"no example contains {part!r}"
        for example in matching:
            check_syntax(example)


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    path = ROOT / page
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        target_path = path.parent / target if target else path
        assert target_path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target_path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
