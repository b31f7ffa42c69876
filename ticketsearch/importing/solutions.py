"""Select the comment that states what fixed a ticket.

Each comment's sentences are classified with the phrases of solutions.toml. A comment is a candidate only if
it states an action or a cause, links to one, or is an agent's plain statement. Candidates are ranked by a
weighted sum of their features and of the requester's reaction.
"""

import html
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ticketsearch.importing.comments import Comment
from ticketsearch.importing.visibility import Visibility
from ticketsearch.importing.vocabulary import load_table
from ticketsearch.text.folding import fold_text

# These limits bound the time per ticket.
MAX_COMMENTS = 20
MAX_MARKUP_LENGTH = 6000
MAX_TEXT_LENGTH = 700

_TABLE = load_table("solutions")
_WEIGHTS: dict[str, float] = _TABLE["weights"]
_PHRASES = {kind: re.compile(rf"\b(?:{'|'.join(phrases)})") for kind, phrases in _TABLE["phrases"].items()}
_QUOTATION = re.compile(r"<blockquote\b.*?(?:</blockquote>|$)|\{quote\}.*?(?:\{quote\}|$)", re.S)
_CODE_BLOCK = re.compile(r"<pre\b.*?(?:</pre>|$)|\{(code|noformat)\b.*?(?:\{\1\}|$)|```.*?(?:```|$)", re.S)
_QUOTED_MAIL = re.compile(
    r"^(?:-- ?$|-{3,}|(?:from|felado|de|von): "
    r"|.{0,200}(?:wrote|irta|a ecrit|escribio|escreveu|schrieb.{0,80}) ?:$)",
    re.M,
)
_QUOTED_LINE = re.compile(r"^>.*", re.M)
_LINE_BREAK_TAG = re.compile(r"</?(?:p|br|div|li)\b[^<>]{0,500}>")
_MARKUP = re.compile(r"<[^<>]{1,500}>|\[~[^\]]{1,200}\]|\{(?:html|color|panel)[^{}]{0,100}\}|[*`]")
_URL = re.compile(r"https?://[^\s<>\"|\])]+")
_CHANGE_URL = re.compile(
    r"/(?:pull|pulls|pull-requests|pullrequest|merge_requests|commits?|changesets?|rev)/\w"
)
_SENTENCE = re.compile(r"(?:[^.!?\n]|\.(?=\w))+[.!]*\??")
_CLAUSE_SEPARATOR = re.compile(r"[,;:](?!\w)| [-–] | (?:and|but|so|es|ezert) ")
# "Updated the BIOS, can you try again?" has a statement before its question.
_TRAILING_REQUEST = re.compile(r"[,;] (?=(?:(?:can|could|would|does|is) (?:you|it)|please|kerem|kerlek)\b)")
_WORD = re.compile(r"[^\W\d_]{2,}")


@dataclass(slots=True)
class _Analysis:
    """What one comment's text contains."""

    word_count: int = 0  # outside questions and formulas
    action_count: int = 0
    instruction_count: int = 0
    suggests_action: bool = False  # in a question
    states_cause: bool = False
    states_past: bool = False
    states_own_action: bool = False
    is_conversational: bool = False
    has_link: bool = False
    links_change: bool = False
    asks: bool = False
    is_procedural: bool = False  # about the ticket: holding, closing, routing or testing
    thanks: bool = False
    reports_success: bool = False
    reports_failure: bool = False
    is_self_solved: bool = False


def select_solution(comments: Sequence[Comment], requester: frozenset[str]) -> Comment | None:
    """Return the comment that states what fixed the ticket, or None if there is none.

    `comments` are oldest first. `requester` has the case-folded names and ids of the ticket's requester.
    """
    scored = [
        (sum(_WEIGHTS[name] * value for name, value in features.items()), comment)
        for comment, features in extract_candidates(comments, requester)
    ]
    return max(scored, key=lambda pair: pair[0])[1] if scored else None


def extract_candidates(
    comments: Sequence[Comment], requester: frozenset[str]
) -> list[tuple[Comment, dict[str, float]]]:
    """Return the comments that can be a solution, each with its features by the keys of [weights]."""
    thread = [comment for comment in comments if not comment.is_automated][-MAX_COMMENTS:]
    analyses = [_analyze_text(comment.text) for comment in thread]
    directions = _infer_directions(thread, analyses, requester)
    candidates = []
    for index, (comment, analysis) in enumerate(zip(thread, analyses, strict=True)):
        is_incoming = directions[index]
        reply_index = next((each for each in range(index + 1, len(thread)) if directions[each]), None)
        reply = _Analysis() if reply_index is None else analyses[reply_index]
        is_confirmed = (
            not is_incoming and reply.reports_success and not (reply.reports_failure or reply.is_self_solved)
        )
        is_refuted = reply.reports_failure and not reply.reports_success
        if (
            is_refuted
            and not analysis.links_change
            and not any(each.reports_success for each in analyses[index + 1 :])
        ):
            continue
        answers_question = index > 0 and analyses[index - 1].asks
        if not _is_candidate(analysis, is_incoming, is_confirmed, answers_question):
            continue
        features = {
            "action": min(analysis.action_count, 2) ** 0.5,
            "instruction": min(analysis.instruction_count, 3) ** 0.5,
            "cause": analysis.states_cause,
            "link": analysis.has_link,
            "change_link": analysis.links_change,
            "length": math.log1p(min(analysis.word_count, 60)),
            "question": analysis.asks,
            "procedural": analysis.is_procedural,
            "position": (index + 1) / len(thread),
            "internal": comment.visibility is not Visibility.PUBLIC,
            "incoming": is_incoming,
            "incoming_success": is_incoming and analysis.reports_success,
            "incoming_thanks": is_incoming and analysis.thanks,
            "self_solved": is_incoming and analysis.is_self_solved,
            "confirmed": is_confirmed,
            "thanked": not is_incoming and reply.thanks and not reply.reports_failure,
            "refuted": is_refuted,
            "superseded": reply_index is not None and any(directions[reply_index + 1 :]),
        }
        candidates.append((comment, {name: float(value) for name, value in features.items()}))
    return candidates


def _infer_directions(
    thread: list[Comment], analyses: list[_Analysis], requester: frozenset[str]
) -> list[bool]:
    """Return for each comment whether it is from the requester's side."""
    # A file can identify the requester by name and the authors by id; the wording then decides.
    authors_are_comparable = any(comment.authors & requester for comment in thread)
    directions = []
    for comment, analysis in zip(thread, analyses, strict=True):
        if comment.is_incoming is not None:
            directions.append(comment.is_incoming)
        elif comment.visibility is not Visibility.PUBLIC:
            directions.append(False)
        elif comment.authors and authors_are_comparable:
            directions.append(not comment.authors.isdisjoint(requester))
        else:
            is_reaction = analysis.reports_success and not analysis.action_count
            directions.append(
                analysis.thanks or (bool(directions) and (is_reaction or analysis.reports_failure))
            )
    return directions


def _is_candidate(analysis: _Analysis, is_incoming: bool, is_confirmed: bool, answers_question: bool) -> bool:
    if analysis.links_change:
        return True
    states_fix = analysis.action_count or analysis.states_cause
    if is_incoming:
        is_resolved = analysis.reports_success or analysis.is_self_solved
        explains = (analysis.states_past or analysis.states_own_action) and analysis.word_count >= 5
        if is_resolved and (states_fix or explains or analysis.instruction_count):
            return True
        is_mere_answer = answers_question and not (is_resolved or analysis.states_own_action)
        if analysis.reports_failure or analysis.asks or is_mere_answer:
            return False
        return bool(states_fix) or (analysis.is_self_solved and analysis.word_count >= 6)
    if states_fix or analysis.instruction_count or (analysis.suggests_action and is_confirmed):
        return True
    if analysis.is_procedural or analysis.is_conversational or analysis.asks or analysis.reports_failure:
        return is_confirmed and analysis.word_count >= 8
    return analysis.has_link or analysis.word_count >= (2 if analysis.reports_success else 3)


def _analyze_text(markup: str) -> _Analysis:
    analysis = _Analysis()
    markup = _CODE_BLOCK.sub("\n", _QUOTATION.sub("\n", html.unescape(markup[:MAX_MARKUP_LENGTH])))
    text = fold_text(_QUOTED_LINE.sub("", _LINE_BREAK_TAG.sub("\n", markup))).replace("’", "'").strip()
    if quoted_mail := _QUOTED_MAIL.search(text, 1):
        text = text[: quoted_mail.start()]
    urls = _URL.findall(text)
    text = _URL.sub("url", _MARKUP.sub("", html.unescape(text))).strip()[:MAX_TEXT_LENGTH]
    if _contains("automated", text):
        return analysis
    for sentence in _SENTENCE.findall(_TRAILING_REQUEST.sub(". ", text)):
        if _PHRASES["sign_off"].fullmatch(sentence.strip(" ,.!\r")):
            break  # the signature follows
        _analyze_sentence(sentence.strip(), analysis)
    analysis.has_link = bool(urls)
    analysis.is_conversational = _contains("conversation", text)
    analysis.links_change = not _contains("verification", text) and (
        any(map(_CHANGE_URL.search, urls)) and not (analysis.asks or analysis.reports_failure)
    )
    return analysis


def _analyze_sentence(sentence: str, analysis: _Analysis) -> None:
    is_request = _contains("request", sentence)
    if is_request or sentence.endswith("?") or _contains("question", sentence):
        analysis.asks = True
        analysis.suggests_action |= not is_request and _contains("remedy", sentence)
        return
    is_conditional = _contains("condition", sentence)
    for clause in _CLAUSE_SEPARATOR.split(sentence):
        clause = _PHRASES["courtesy"].sub("", clause).strip(" .!-•#")
        if not is_conditional and _contains("failure", clause):
            # The actions that precede a failure were attempts.
            analysis.reports_failure, analysis.reports_success, analysis.action_count = True, False, 0
        else:
            _analyze_clause(clause, analysis, is_conditional)


def _analyze_clause(clause: str, analysis: _Analysis, is_conditional: bool) -> None:
    thanks, reports_success = _contains("thanks", clause), not is_conditional and _contains("success", clause)
    analysis.thanks |= thanks
    analysis.reports_success |= reports_success
    analysis.is_self_solved |= _contains("self_solved", clause)
    if _contains("verification", clause) or _contains("pending", clause):
        analysis.is_procedural = True
        return
    # Phrases such as "moved to the next sprint" contain action verbs, so they are removed first.
    remainder, procedure_count = _PHRASES["procedure"].subn("|", clause)
    is_action, is_cause = _contains("action", remainder), _contains("cause", remainder)
    is_instruction = not is_action and _contains("instruction", remainder)
    analysis.is_procedural |= bool(procedure_count)
    analysis.action_count += is_action
    analysis.instruction_count += is_instruction
    analysis.states_cause |= is_cause
    is_formula = procedure_count or thanks or reports_success or _contains("formula", clause)
    if is_action or is_instruction or is_cause or not is_formula:
        analysis.states_own_action |= _contains("own_action", clause)
        analysis.states_past |= _contains("past_state", clause)
        analysis.word_count += len(_WORD.findall(clause))


def _contains(kind: str, text: str) -> bool:
    return _PHRASES[kind].search(text) is not None
