"""Figures as printed in Wu, Moosavi, Roth and Gurevych 2021 (arXiv:2012.15573)."""

# The five that the paper ran, in the order of SHORTCUTS. The audit's own list is in `auditing.probes`.
PROBES = ("random-entity", "wh-word", "empty-question", "semantic-overlap", "short-distance")
SETS = ("quoref_dev", "quoref_test", "challenge", "contrast", "multirc")
SET_MEANINGS = {
    "quoref_dev": "The development set of Quoref: questions that depend on coreference (Dasigi et al. 2019).",
    "quoref_test": "The test set of Quoref (Dasigi et al. 2019).",
    "challenge": "The paper's own questions, written so that shortcuts fail.",
    "contrast": "Quoref questions that were edited so that their answer changes (Gardner et al. 2020).",
    "multirc": "Questions that need several sentences (Khashabi et al. 2018), where the answer is in the passage.",
}
SETUP_MEANINGS = {
    "baseline": "The QA data alone.",
    "bart_only": "Questions generated from coreference, and no QA data.",
    "joint_dec": "The QA data, mixed with coreference as marked sentences.",
    "transfer_dec": "Coreference as marked sentences, then the QA data.",
    "joint_bart": "The QA data, mixed with questions generated from coreference.",
    "transfer_bart": "Questions generated from coreference, then the QA data.",
    "transfer_squad": "Other questions, with no stress on coreference, then the QA data.",
    "transfer_dec_bart": "Coreference as marked sentences, then as generated questions, then the QA data.",
}

# Tables 5 and 9.
F1 = {
    "baseline": {"tase": (84.05, 84.71, 66.48, 73.44, 51.83), "span": (79.64, 79.69, 64.35, 69.95, 37.12)},
    "bart_only": {"tase": (34.95, 35.76, 39.55, 26.24, 26.51), "span": (28.82, 29.1, 29.0, 17.36, 14.81)},
    "joint_dec": {"tase": (84.36, 85.14, 65.92, 74.88, 44.71), "span": (75.15, 74.83, 56.94, 57.78, 29.97)},
    "transfer_dec": {"tase": (85.0, 85.88, 73.07, 75.69, 50.18), "span": (74.1, 73.65, 60.09, 58.95, 30.93)},
    "joint_bart": {"tase": (84.3, 85.93, 69.37, 74.0, 48.26), "span": (78.7, 79.59, 67.07, 66.78, 35.43)},
    "transfer_bart": {"tase": (85.13, 85.98, 73.01, 77.4, 51.96), "span": (78.22, 78.33, 66.62, 66.58, 36.84)},
    "transfer_squad": {"tase": (84.7, 87.02, 67.99, 78.28, 53.51), "span": (80.18, 79.82, 64.88, 69.46, 38.26)},
    "transfer_dec_bart": {"tase": (85.01, 85.73, 68.06, 76.54, 49.61), "span": (73.29, 73.73, 58.19, 57.18, 31.5)},
}

# Tables 1, 3 and 8: the percentage that each probe solves.
SHORTCUTS = {
    "Quoref dev": (9.39, 22.99, 21.51, 28.66, 50.7),
    "challenge": (3.03, 13.64, 11.62, 24.5, 35.35),
    "CoNLL_bart": (1.52, 13.12, 11.6, 21.38, 9.86),
    "CoNLL_dec": (2.11, 12.97, 11.24, 35.32, 21.05),
}
SHORTCUT_METHOD = (
    "The paper's probes used roberta-large, all of the training set, and bert-base-nli-mean-tokens. Its CoNLL sets are "
    "made from the coreference in OntoNotes: CoNLL_bart has generated questions, and CoNLL_dec declarative sentences."
)
_AUDITED = {"quoref_dev": "Quoref dev", "challenge": "challenge", "conll_bart_dev_published": "CoNLL_bart"}


def shortcut(probe: str, paper_set: str) -> float | None:
    if probe not in PROBES or paper_set not in _AUDITED:
        return None
    return SHORTCUTS[_AUDITED[paper_set]][PROBES.index(probe)]


def f1(setup: str, reader: str, paper_set: str) -> float | None:
    return dict(zip(SETS, F1.get(setup, {}).get(reader, ()), strict=False)).get(paper_set)
