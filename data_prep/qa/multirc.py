"""MultiRC's original layout (Khashabi et al. 2018), whose answers are options to be judged true or false.

As in the paper, a question's answer is its true options that the passage holds word for word.
"""

from collections.abc import Sequence

from data_prep.common.tally import Tally
from data_prep.example import Answer, Example, Parsed
from data_prep.parsing.fields import Fields

NAME = "MultiRC"
TRAITS = {"may_abstain": False}


def matches(first: Fields) -> bool:
    return isinstance(first.get("paragraph"), dict)


def parse(entries: Sequence[Fields], tally: Tally) -> Parsed:
    examples = []
    for entry in entries:
        paragraph = entry.object("paragraph")
        passage, document = paragraph.text("text"), entry.text("id")
        for index, qa in enumerate(paragraph.objects("questions")):
            true = [option.text("text") for option in qa.objects("answers") if option.flag("isAnswer")]
            found = tuple(Answer(text) for text in true if text.strip() and text in passage)
            if found:
                tally.add("true_options_not_in_passage", count=len(true) - len(found))
                question_id = f"{document}=={qa.text('idx', str(index))}"
                examples.append(Example(question_id, qa.text("question"), passage, found, document))
            else:
                tally.add("questions_without_a_span_skipped")
    return examples, "parts"
