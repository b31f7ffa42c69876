"""mask_secrets(), and the places that apply it."""

import re

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import func, select

from tests.support.samples import BAG_OF_WORDS_MODEL, make_ticket
from tests.support.web_server import run_server
from ticketsearch.demo import load_demo_tickets

MASK = "••••••"
PASSWORD = "Barack2031"
# The text between ⟦ and ⟧ must be masked.
TEXTS_WITH_SECRETS = [
    "Fiók feloldva, ideiglenes jelszó: ⟦Barack2031!⟧",
    "Beállítottam új jelszót neki: ⟦Korte.77⟧ belépés után cserélje",
    "JELSZÓ: ⟦szilvafa⟧\nFelhasználó: kovacsj2",
    "Az új jelszava ⟦Meggy1234⟧, kérem változtassa meg.",
    "A jelszót ⟦Dinnye2030-ra⟧ állítottam.",
    "A jelszavát átírtam erre: ⟦123456⟧; a wifijelszó: „⟦zöld béka ugrik⟧”",
    "jelszo - ⟦alma1234⟧",
    "PIN-kód: ⟦4821⟧, a PUK kódja ⟦12345678⟧.",
    "Reset the password to ⟦Welcome1⟧.",
    "Your temporary password is ⟦hunter22⟧ and expires tomorrow",
    "Password for Office365: ⟦Password@123⟧",
    "Password reset, please use ⟦Xk7#pq2!⟧ next time",
    "Password:\r\n\r\n⟦Tr0ub4dor&3⟧\r\nThanks",
    'The password is "⟦correct horse battery⟧".',
    "user: bob / pw: ⟦qwe123⟧",
    "<p><b>Password:</b>&nbsp;<span style='color:red'>⟦Zebra99⟧</span></p>",
    "*Password:* ⟦Zebra99⟧",
    '{"user":"bob","password":"⟦opensesame⟧","api_key":"⟦a1b2c3d4e5⟧"}',
    "<password>⟦opensesame⟧</password>",
    "export DB_PASSWORD=⟦opensesame⟧ && run",
    "https://example.com/reset?token=⟦9f8e7d6c5b4a⟧",
    "postgresql://app:⟦s3cr@t⟧@db.example.com/app",
    "Authorization: Bearer ⟦abcDEF123456789.x⟧",
    "A kulcs ⟦" + "-".join(["123456"] * 8) + "⟧ volt.",
    "Helyreállítási kulcs: ⟦ABCD-1234-EFGH-5678⟧",
    "use ⟦ghp_" + "a1" * 18 + "⟧ or ⟦eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln⟧.",
    "⟦-----BEGIN RSA PRIVATE KEY-----\nTm90IGEga2V5\n-----END RSA PRIVATE KEY-----⟧\nRegards",
]
TEXTS_WITHOUT_SECRETS = [
    "",
    "jelszó visszaállítva",
    "Jelszó: visszaállítva.",
    "jelszó: lejárt",
    "Jelszó: SMS-ben elküldve",
    "A jelszó 2031-ben járt le, hibakód: 0x8007052e",
    "Jelszó visszaállítva, felhasználó: kovacsj2",
    "Jelszó cserélve. Gép: Laptop0042",
    "password: expired",
    "Password: the user had Caps Lock on",
    "Password changed on: 2031-01-05",
    "Password reset for Office365 fails with AADSTS50126",
    "Sent the password to jane2@example.com",
    "Password reset link: https://example.com/reset2",
    "Authentication: Normal password\nPort: 1143",
    "Password:\nUsername: bob",
    "Minimum password length: 12",
    "Unexpected token: ILLEGAL",
    "Pin the shortcut to Windows11, then ping 10.0.0.1",
    "Read the recovery key from the portal and typed it in",
    "https://example.com:8443/users/a@b",
]


@pytest.fixture
def mask(session):
    return lambda text: session.scalar(select(func.ticketsearch.mask_secrets(text)))


def test_secrets_are_masked(mask):
    for marked in TEXTS_WITH_SECRETS:
        expected = re.sub("⟦[^⟧]*⟧", MASK, marked)
        assert mask(re.sub("[⟦⟧]", "", marked)) == expected
        assert mask(expected) == expected


def test_ordinary_text_is_unchanged(mask):
    demo_texts = [
        f"{ticket.title}\n{ticket.description}\n{ticket.resolution}" for ticket in load_demo_tickets()
    ]
    for text in TEXTS_WITHOUT_SECRETS + demo_texts:
        assert mask(text) == text


@given(
    prefix=st.text(st.characters(exclude_categories=["C"]), max_size=30),
    label=st.sampled_from(["Password: ", "új jelszó: ", "pwd=", "the password is ", "a jelszava "]),
    password=st.from_regex(r"[A-Z][a-zé]{3,8}[0-9]{2,4}[!#]?", fullmatch=True),
    suffix=st.sampled_from(["", ".", ", thanks", "\nBye", "</p>"]),
)
def test_labeled_password_is_masked_in_any_context(mask, prefix, label, password, suffix):
    assert mask(f"{prefix}\n{label}{password}{suffix}").endswith(f"{label}{MASK}{suffix}")


@pytest.fixture
def ticket_with_secrets(tickets, session, embedding_server):
    text = f"Nem tudok belépni, jelszó: {PASSWORD}"
    attributes = {"Password": PASSWORD, "comments": [{"body": text}]}
    tickets.save(
        make_ticket("1", text, description=text, resolution=text, category="Fiók", attributes=attributes)
    )
    session.commit()
    return text


@pytest.mark.model(BAG_OF_WORDS_MODEL)
def test_terminal_and_page_mask_while_the_api_returns_stored_text(
    ticket_with_secrets, engine, run_cli, tmp_path
):
    (queries_file := tmp_path / "queries.txt").write_text(ticket_with_secrets, "utf-8")
    (export_file := tmp_path / "export.jsonl").write_text(
        run_cli("export").out.replace('"1"', '"2"'), "utf-8"
    )
    outputs = [
        run_cli("import", export_file, "--dry-run").out,
        run_cli("search", ticket_with_secrets, "--explain").out,
        run_cli("classify", "belépni").out,
        run_cli("label", queries_file, input="q").out,
    ]
    with run_server(engine) as base_url, httpx2.Client(base_url=f"{base_url}api", trust_env=False) as api:
        outputs += [
            api.post("display/search", json={"text": "belépni"}).text,
            api.post("display/ticket", json={"id": "1"}).text,
            api.get("labels/waiting").text,
        ]
        assert api.get("tickets/1").json()["resolution"] == ticket_with_secrets
    outputs += [run_cli("label", input="1").out, run_cli("evaluate").out]
    for output in outputs:
        assert MASK in output and PASSWORD not in output
    assert PASSWORD in run_cli("search", "belépni", "--json").out


@pytest.mark.model(BAG_OF_WORDS_MODEL)
def test_secrets_reach_neither_the_model_nor_the_keywords(ticket_with_secrets, tickets, embedding_server):
    assert tickets.search(f"Belépni sem tudok, a jelszavam {PASSWORD}")
    inputs = [text for request in embedding_server.requests for text in request["input"]]
    assert len(inputs) == 2 and not any(PASSWORD in text for text in inputs)
    assert tickets.search(PASSWORD, mode="keyword") == []
