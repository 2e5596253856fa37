"""The recipe of the ready resolver.

`python -m launch.ready_resolver SOURCES WORKDIR` makes its corpora, trains it and exports it.
"""

from ml_collections import ConfigDict

from corefqa_jax.configs import base


def get_config(variant: str = "medium") -> ConfigDict:
    config = base.get_config(f"resolver,{variant}")
    if config.encoder == base.ENCODERS["medium"]:
        config.encoder_revision = base.READY_REVISION
    config.batch_size = 5  # Most texts are short, so this is about 1,000 tokens.
    config.data.weights = "gap=0.5,tne=0.5"
    config.stages = [
        base.stage("written,litbank,gum,ontogum,gap,tne", epochs=2),
        # TNE leaves many pronouns unmarked, so it has no part in the end.
        base.stage("written,litbank,gum,ontogum,gap", epochs=4, learning_rate=0.8 * config.learning_rate),
    ]
    return config
