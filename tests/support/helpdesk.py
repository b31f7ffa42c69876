"""An invented helpdesk with known problems and fixes, wrapped in mails and forms.

    python -m tests.support.helpdesk OUTPUT_DIRECTORY

writes it in the format that benchmarks.usefulness reads.
"""

import json
import random
import sys
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
END_TIME = datetime(2026, 12, 1, tzinfo=UTC)

SIGNATURE = "{name}\n{role}, {unit}\nMintavárosi Egyetem\nT: +36 1 555 01{index:02d} | B épület {index}04."
FOOTER = (
    "A Mintavárosi Egyetem adatkezelési tájékoztatója a honlapunkon olvasható.\n"
    "Nyílt nap február 12-én: várunk minden leendő hallgatót!"
)
TEMPLATES = {
    "plain": "{problem}.",
    "chat": "sziasztok {lowercase}, tudna valaki segíteni? köszi, {first_name}",
    "mail": "Tisztelt Informatika!\n\nAzzal a gonddal fordulok Önökhöz, hogy {lowercase}. "
    "Mielőbbi intézkedésüket előre is köszönöm.\n\n{signature}\n\n{footer}",
    "english mail": "CAUTION: This message comes from outside the university. "
    "Do not open attachments unless you trust the sender.\n\nDear support team,\n\n"
    "Sorry to bother you, but {lowercase}. Could you have a look when you get a chance?\n\n"
    "Kind regards,\n{signature}\n\nSent from my tablet",
    "forward": "Továbbítom, a kolléga írta.\n\n{other_signature}\n\n{other_name} <staff@uni.example> "
    "ezt írta (időpont: 2026. márc. {index}., K, 9:1{index}):\n> Jó reggelt!\n> {problem}.\n>\n> Üdv: {name}",
    "form": "Igénylő: {name}\nKar / egység: {unit}\nÉpület és szoba: B/{index}04\n"
    "Akadályozza az oktatást?: nem\nMit tapasztal?: {problem}\nVisszahívást kér: igen\n"
    "Elfogadom az adatkezelési feltételeket: igen",
    "html": "&#60;p&#62;Üdv mindenkinek,&#60;/p&#62;&#60;p&#62;{problem}.&#60;/p&#62;&#60;p&#62;Hálás "
    "köszönettel:&#60;br&#62;{name}&#60;/p&#62;",
}


def wrap_problem(problem, style, generator):
    """Return the text of a problem in one of TEMPLATES, from a random sender."""
    (index, (name, role, unit)), (other_index, other) = generator.sample(
        list(enumerate(DATA["senders"], 1)), 2
    )
    return TEMPLATES[style].format(
        problem=problem,
        lowercase=problem[0].lower() + problem[1:],
        name=name,
        first_name=name.split()[-1],
        unit=unit,
        index=index,
        signature=SIGNATURE.format(name=name, role=role, unit=unit, index=index),
        other_name=name,
        other_signature=SIGNATURE.format(name=other[0], role=other[1], unit=other[2], index=other_index),
        footer=FOOTER,
    )


def generate_tickets(count=420, seed=0):
    """Return the tickets' fields, oldest first, and the problem, fix and style of each by id."""
    generator = random.Random(seed)
    tickets, truth = [], {}
    weights = [problem["frequency"] for problem in DATA["problems"]]
    for number, problem in enumerate(generator.choices(DATA["problems"], weights, k=count), 1):
        if "alert" in problem:
            style, fix_probability = "alert", 0.06
            title = problem["alert"].format(number=generator.randint(1, 40))
            description = f"{title}\nCheck attempt: 3/3\nNotification number: {generator.randint(1, 9999)}"
            resolution = "State changed to OK, incident resolved by the monitoring system"
        else:
            style, fix_probability = generator.choice(list(TEMPLATES)), 0.55
            wording = generator.choice(problem["tickets"])
            title = wording if generator.random() < 0.35 else generator.choice(DATA["generic_titles"])
            description = wrap_problem(wording, style, generator)
            resolution = generator.choice(DATA["closing_notes"])
        fix = None
        originals = [
            key for key, row in truth.items() if row["problem"] == problem["name"] and row["fix"] == 0
        ]
        if problem["fixes"] and generator.random() < fix_probability:
            indexes = range(len(problem["fixes"]))
            [fix] = generator.choices(indexes, [1 / (index + 1) ** 1.5 for index in indexes])
            resolution = generator.choice(problem["fixes"][fix])
        elif originals and style != "alert" and generator.random() < 0.1:
            resolution = generator.choice(["Lásd {}", "Same as {}, closing."]).format(originals[-1])
        key = f"UNI-{number}"
        truth[key] = {"problem": problem["name"], "fix": fix, "style": style}
        tickets.append(
            {
                "id": key,
                "title": title,
                "description": description,
                "resolution": resolution,
                "status": "solved",
                "category": problem["category"],
                "created_at": (END_TIME - timedelta(days=2 * (count - number))).isoformat(),
            }
        )
    return tickets, truth


def generate_queries(seed=0):
    """Return each query wording twice: as typed, and wrapped. Off-topic ones have no problem."""
    generator = random.Random(seed)
    wordings = [(text, problem["name"]) for problem in DATA["problems"] for text in problem["queries"]]
    queries = []
    for text, problem in wordings + [(text, None) for text in DATA["off_topic"]]:
        style = generator.choice(list(TEMPLATES)[1:])
        queries.append({"kind": "short", "text": text, "problem": problem})
        queries.append({"kind": style, "text": wrap_problem(text, style, generator), "problem": problem})
    return [{"id": f"q{number}", **query} for number, query in enumerate(queries, 1)]


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    output_directory.mkdir(parents=True, exist_ok=True)
    ticket_rows, ticket_truth = generate_tickets()
    (output_directory / "truth.json").write_text(json.dumps(ticket_truth))
    for file_name, rows in {"tickets.jsonl": ticket_rows, "queries.jsonl": generate_queries()}.items():
        (output_directory / file_name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
