"""What an audit's audit.json and flags.jsonl hold. The audit writes them; scoring and reporting read them."""

from typing import NotRequired, TypedDict

from data_prep.example import AnswerMode


class ChosenSpan(TypedDict):
    text: str
    start: int
    end: int


class FlaggedQuestion(TypedDict):
    """A line of flags.jsonl. `flags`, `chances` and `chose` have an entry for each probe that ran."""

    id: str
    question: str
    gold: list[str]
    flags: dict[str, bool]
    chances: dict[str, float]
    chose: dict[str, list[ChosenSpan]]
    matched: dict[str, list[tuple[int, int]]]
    fingerprint: str
    cluster: str


class Share(TypedDict):
    """A percentage of the set's questions, with its interval."""

    percent: float
    low: float | None
    high: float | None


class UnsolvedShare(Share):
    questions: int


class ProbeDetails(TypedDict):
    """What a probe used, since the choice moves its figure, and in `notes`, what it skipped or cut.

    A probe may subclass this. A field whose name ends in `_model` is shown beside the probe's figure.
    """

    notes: dict[str, int]
    entity_model: NotRequired[str]
    sentence_model: NotRequired[str]
    # Only of a probe that trains:
    reader: NotRequired[str]
    encoder: NotRequired[str]
    run: NotRequired[str]
    steps: NotRequired[int]
    trained_on: NotRequired[int]
    epochs: NotRequired[float]
    f1: NotRequired[float | None]


class ProbeSummary(Share, ProbeDetails):
    """`paper` is the paper's percentage, if it ran this probe on this set."""

    flagged: int
    paper: float | None


class Subsamples(TypedDict):
    """Each probe's percentage in each draw of `size` questions, and each draw's ids."""

    size: int
    percents: dict[str, list[float]]
    ids: list[list[str]]


class AuditSummary(TypedDict):
    """audit.json. The probes that are `apart` have no flags, and no part in what is `unsolved`."""

    format_version: int
    set: str
    paper_set: str
    gold_checksum: str
    answer_mode: AnswerMode
    questions: int
    repeated_ids: int
    unanswerable: int
    passages_trained_on: int
    seed: int
    probes: dict[str, ProbeSummary]
    apart: dict[str, ProbeSummary]
    unsolved: UnsolvedShare
    not_run: list[str]
    subsamples: Subsamples | None
