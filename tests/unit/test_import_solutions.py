"""Selecting the solution among a ticket's comments."""

import pytest

from tests.support.export_files import build_jira_comment, build_jira_issue
from ticketsearch.importing.comments import Comment
from ticketsearch.importing.solutions import select_solution

# "a" is the agent and "u" the requester. The asterisk marks the expected solution, if there is one.
THREADS = [
    [
        "a Looking into it.",
        "a* Replaced the cable.",
        "u Thanks, that fixed it!",
        "a Glad to hear, closing.",
    ],
    [
        "a* Reset the profile.",
        "u Thank you! Since you reset it I can open all my old mail and calendars.",
    ],
    ["a Restarted the spooler.", "u Still not printing.", "a* The driver was corrupt, a new one is on."],
    ["a Could you send the logs?", "u* Never mind, I swapped the dock and it works. Thanks"],
    ["a* Thanks for waiting. Your licence had run out, a new one is in place.", "u Great, thanks"],
    ["a* Could you clear the browser cache?", "u That did it."],
    ["a* A lemez megtelt, helyet kellett csinálni.", "u Köszönöm szépen, most már mindenki tud menteni."],
    ["a* Új tonert tettünk bele.", "u Kipróbáltam, működik, köszi!", "a Szívesen, a jegyet lezárom."],
    ["a* Enabled the port.", "a This ticket was automatically closed after 5 days of inactivity."],
    ["a* Enabled the port.", "u Thanks!\n\nOn Monday, Desk wrote:\n> Enabled the port and restarted it."],
    ["a* New cable, works again."],
    ["a* Új egér kiadva, működik.", "u Köszi!"],
    ["a* Hi Anna the cable was loose behind the desk", "u Thanks a lot"],
    ["a Asked the vendor for a quote.", "a* Calibrated the sensor.", "u Not one label is missing today."],
    ["a Hello Anna,\nwe are looking into it.", "u Works again, thanks"],
    ["a Moved the ticket to second line.", "a* Disk was full.", "u ty"],
    ["a* Lezártuk a beragadt munkamenetet.", "a Lezártuk a jegyet."],
    ["a Vizsgáljuk.", "u Köszönöm!"],
    # The requester's own fix.
    [
        "a Is it the same in another browser?",
        "u* Thanks. It was an ad blocker, I disabled it and the page loads now.",
    ],
    [
        "a Try a different cable.",
        "u* The cable made no difference. Turned out the port was dead, so I moved to the next one.",
    ],
    [
        "a Please restart the laptop.",
        "u* That didn't help. I deleted the saved credentials and it works again.",
        "a Good to know, closing.",
    ],
    [
        "a Melyik gépen jelentkezik?",
        "u* Közben rájöttem, a Caps Lock volt bekapcsolva, kikapcsoltam és működik.",
    ],
    ["u* Solved: the proxy setting was wrong."],
    ["a We are looking into it.", "u* I reinstalled the client and that fixed it."],
    # Questions and requests.
    ["a Which version do you use? Does it happen on the guest network too?"],
    ["a Have you restarted the router?"],
    ["a Please attach a screenshot of the message."],
    ["a Is it still happening?", "u No, it works now, thanks."],
    ["a Kérem, küldje el a hibaüzenetet."],
    ["a ¿Qué versión tiene instalada?"],
    # Closing and routing.
    ["a We have not heard back from you, so I am closing this. Reopen it if you still need help."],
    ["a Resolving, as there was no reply for ten days."],
    ["a Closed due to inactivity."],
    ["a No update from the user in a month. Marking as done."],
    ["a Mivel nem érkezett válasz, a jegyet lezárjuk."],
    ["a Cerramos el ticket por falta de respuesta."],
    ["a Changed the priority to high.", "a Moving this to the next sprint.", "a Done."],
    ["a Called the user, left a voicemail.", "a We will replace the dock next week."],
    ["a* Replaced the toner and closed the ticket."],
    ["a* Closing this. The certificate had expired and was renewed."],
    ["a Cleaning up old tickets.", "a Three attempts to reach the user were unsuccessful."],
    ["a* I've reset your password, please confirm that you can log in."],
    # Attempts that failed.
    ["a Restarted the service.", "u Still the same error.", "a Closing, no response."],
    ["u I already restarted it twice.", "a Closing."],
    # Code changes.
    ["a* Fix: https://git.example.com/app/pull/12", "a Verified on build 7. Closing."],
    ["a Pat mentioned this issue in a merge request: https://git.example.com/app/-/merge_requests/3"],
    ["a Commit 0a1b2c3d4e in branch main: Removed the retry loop"],
    ["a* Raised the pool size to 20.", "a SUCCESS: Integrated in app-trunk #81. Updated the pool"],
    # Other languages.
    ["a* Se reemplazó el cable de red.", "u Gracias, ya funciona."],
    ["a* Trocamos a fonte do monitor.", "u Obrigado!"],
    ["a* Vaihdoimme verkkokaapelin uuteen."],
    ["a* The restart did not help, so I replaced the power supply."],
    ["a Replaced the fan, but it still overheats."],
]


@pytest.mark.parametrize("has_authors", [True, False])
@pytest.mark.parametrize("thread", THREADS, ids=range(len(THREADS)))
def test_solution_selection(thread, has_authors):
    lines = [line.split(" ", 1) for line in thread]
    comments = [Comment(text, frozenset(author[0] if has_authors else "")) for author, text in lines]
    solution = select_solution(comments, frozenset("u"))
    assert (solution and solution.text) == next((text for author, text in lines if "*" in author), None)


@pytest.mark.parametrize(
    ("author", "is_bot"),
    [
        ({"login": "deploy[bot]"}, True),
        ({"name": "ci-bot"}, True),
        ({"displayName": "Automation for Jira"}, True),
        ({"accountId": "5", "accountType": "app"}, True),
        ({"displayName": "Kiss Botond"}, False),
        ({"name": "talbot"}, False),
    ],
)
def test_bot_comment_is_ignored(read_export, author, is_bot):
    comment = build_jira_comment("Updated the library to 2.1.") | {"author": author}
    [ticket] = read_export([build_jira_issue("A-1", comment)]).tickets
    assert ticket["resolution"] == (None if is_bot else comment["body"])


def test_requester_answer_to_question_is_not_a_solution():
    agent, requester = frozenset("a"), frozenset("u")
    thread = [Comment("Which OS?", agent), Comment("Windows 11, it was installed last week.", requester)]
    assert select_solution(thread, requester) is None
