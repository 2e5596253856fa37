"""Times fastcoref's two architectures, with random weights, on a JSON list of texts. It prints JSON.

Run it with the Python of an environment that has fastcoref and transformers 4. Their published weights are not
needed, since the time does not depend on them.
"""

import json
import pathlib
import sys
import tempfile
import time

import spacy
import transformers
from fastcoref import FCoref, LingMessCoref
from fastcoref.coref_models.modeling_fcoref import FCorefModel
from fastcoref.coref_models.modeling_lingmess import LingMessModel

_ROBERTA = {"vocab_size": 50265, "type_vocab_size": 1}
_HEAD = {"max_span_length": 30, "dropout_prob": 0.3, "max_segment_len": 512}
_LARGE = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
ARCHITECTURES = {
    "f-coref": (
        FCoref,
        FCorefModel,
        transformers.RobertaConfig(**_ROBERTA, num_hidden_layers=6, max_position_embeddings=514),
        {"top_lambda": 0.25, "ffnn_size": 1024},
    ),
    "lingmess": (
        LingMessCoref,
        LingMessModel,
        transformers.LongformerConfig(**_ROBERTA, **_LARGE, attention_window=512, max_position_embeddings=4098),
        {"top_lambda": 0.4, "ffnn_size": 2048, "max_doc_len": 4096},
    ),
}


def seconds(name: str, tokenizer: str, texts: list[str]) -> float:
    interface, network, config, head = ARCHITECTURES[name]
    config.coref_head = _HEAD | head
    with tempfile.TemporaryDirectory() as folder:
        network(config).save_pretrained(folder)
        transformers.RobertaTokenizerFast(tokenizer_file=tokenizer).save_pretrained(folder)
        model = interface(folder, "cpu", spacy.blank("en"), enable_progress_bar=False)
    model.predict([texts[0][:200]])
    start = time.perf_counter()
    model.predict(texts, max_tokens_in_batch=4096)
    return time.perf_counter() - start


if __name__ == "__main__":
    name, tokenizer, texts = sys.argv[1:]
    print(json.dumps(seconds(name, tokenizer, json.loads(pathlib.Path(texts).read_text("utf-8")))))
