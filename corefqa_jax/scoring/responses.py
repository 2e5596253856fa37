"""A language model's responses, as its runners write them: batch results, and lm-evaluation-harness's samples."""

from collections.abc import Sequence
from typing import Any

from data_prep.common.tally import Tally
from data_prep.errors import InputError
from data_prep.parsing.fields import Fields
from data_prep.qa import question

FAILED = "failed_requests"
_REFUSED, _CUT_OFF = "refusals", "responses_cut_off_at_the_token_limit"
_FILTERED = "responses_stopped_by_the_content_filter"
UNANSWERED = frozenset((_REFUSED, _CUT_OFF, _FILTERED))
"""The notes that count requests which did not fail, and may have given no answer all the same."""
_STOPPED = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "incomplete"), _CUT_OFF),
    "model_context_window_exceeded": _CUT_OFF,
    "content_filter": _FILTERED,
}


def matches(first: Fields) -> bool:
    return "filtered_resps" in first or bool(first.key("custom_id") and first.key("response", "result", "error"))


def _at(value: Any, *path: str | int) -> Any:
    """None where the path leads nowhere."""
    for step in path:
        is_there = isinstance(value, dict) or (isinstance(value, list) and isinstance(step, int) and step < len(value))
        value = (value.get(step) if isinstance(value, dict) else value[step]) if is_there else None
    return value


def _final_blocks(blocks: list[Any]) -> list[Any]:
    """Less reasoning, commentary, and whatever was said before the last use of a tool or in an earlier message."""
    if marked := [block for block in blocks if _at(block, "phase") == "final_answer"]:
        return marked[-1:]
    final: list[Any] = []
    for block in blocks:
        kind = str(_at(block, "type"))
        if kind.endswith(("_use", "_call", "_result", "_output")):
            final = []
        elif not kind.endswith(("reasoning", "thinking")) and _at(block, "phase") != "commentary":
            final = [block] if kind == "message" else [*final, block]
    return final


def _text(content: Any) -> str | None:
    """Of a string, or of a list of messages or blocks."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else None
    found = (_text(_at(block, "text") or _at(block, "content")) for block in _final_blocks(content))
    texts = [text for text in found if text is not None]
    return "".join(texts) if texts else None


def _has_refusal(value: Any) -> bool:
    if isinstance(value, dict):
        return bool(value.get("refusal")) or _has_refusal(value.get("content"))
    return isinstance(value, list) and any(map(_has_refusal, value))


def _of_batch(row: Fields, tally: Tally) -> str | None:
    """OpenAI's chat completions, completions and responses, and Anthropic's messages."""
    response = row.get("response")
    body = _at(response, "body") or _at(row.get("result"), "message") or response
    choice = _at(body, "choices", 0)
    places = body, _at(choice, "message", "content"), _at(choice, "text"), _at(body, "output"), _at(body, "content")
    text = next((text for text in map(_text, places) if text is not None), None)
    ending = _at(choice, "finish_reason") or _at(body, "stop_reason") or _at(body, "incomplete_details", "reason")
    if ending == "refusal" or _has_refusal([_at(choice, "message"), _at(body, "output")]):
        tally.add(_REFUSED, row.place)
        return None
    stopped = _STOPPED.get(str(ending or _at(body, "status")))
    if row.get("error") or _at(response, "status_code") not in (None, 200) or (text is None and not stopped):
        cause = row.get("error") or _at(body, "error") or _at(row.get("result"), "type") or "it holds no text"
        tally.add(FAILED, f"{row.place}: {cause!s:.100}")
        return None
    if stopped:
        tally.add(stopped, row.place)
    # Nothing, from a model that was stopped, is not its "no answer".
    return None if stopped and not (text or "").strip() else text


def _is_whole(row: Fields) -> bool:
    _of_batch(row, troubles := Tally())
    return not troubles.counts


def _of_harness(row: Fields) -> dict[str, Any]:
    """Its `target`, and all else in its `doc`, are gold."""
    # A likelihood comes as a pair, and a generated text by itself or alone in a list.
    found = (each[0] if isinstance(each, list) and len(each) == 1 else each for each in row.items("filtered_resps"))
    texts = [each for each in found if isinstance(each, str)]
    if len(texts) != 1:
        raise InputError(f"{row.place}: filtered_resps must hold one generated text. Use a task with generate_until.")
    doc = row.object("doc")
    if doc.key(*question.ID):
        return {"id": question.id_of(doc), "response": texts[0]}
    names = doc.key(*question.QUESTION), doc.key(*question.PASSAGE)
    return {name: doc.get(name) for name in names if name} | {"response": texts[0]}


def as_rows(objects: Sequence[Fields], tally: Tally) -> list[Fields]:
    """A row with a `response` for each request that did not fail. One that was sent again need not count as failed."""
    if len(filters := {str(row.get("filter")) for row in objects}) > 1:
        raise InputError(
            f"{objects[0].place}: the samples are of the filters {', '.join(sorted(filters))}. Keep one's."
        )
    if "filtered_resps" in objects[0]:
        return [Fields(_of_harness(row), row.place) for row in objects]
    answered = {row.text("custom_id") for row in objects if _is_whole(row)}
    rows = []
    for row in objects:
        if row.text("custom_id") in answered and not _is_whole(row):
            tally.add("failed_requests_that_were_sent_again", row.place)
        elif (text := _of_batch(row, tally)) is not None:
            rows.append(Fields({"id": row.text("custom_id"), "response": text}, row.place))
    return rows
