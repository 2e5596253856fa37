"""The recipe of the ready reader: three passes over Quoref, each mixed with other general questions.

`python -m launch.ready_reader WORKDIR` makes its sets, trains it and exports it.
"""

from ml_collections import ConfigDict

from corefqa_jax.configs import base


def get_config(variant: str = "tase,medium") -> ConfigDict:
    config = base.get_config(variant)
    if config.encoder == base.ENCODERS["medium"]:
        config.encoder_revision = base.READY_REVISION
    config.data.eval = ""
    # An adapter of a higher rank moves its matrix further at the same rate.
    config.update(adapter_rank=64, learning_rate=5e-5, batch_size=12)
    config.stages = [
        base.stage("ready_stage_1"),
        base.stage("ready_stage_2", learning_rate=0.8 * config.learning_rate),
        base.stage("ready_stage_3", learning_rate=0.4 * config.learning_rate),
    ]
    config.optimizer.warmup = 0.06
    # Most passages that need a second window barely do, so it would add a third to the cost and little that is new.
    config.windows.most = 1
    config.decoding.window_length = 0  # It trains for long enough to learn the later positions of a whole window.
    return config
