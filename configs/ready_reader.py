"""The recipes of the reader `ready` and, at the size `large`, of `ready-large`.

`python -m launch.ready_reader WORKDIR` makes their sets, which mix Quoref with general questions, trains and exports.
"""

from ml_collections import ConfigDict

from corefqa_jax.configs import base


def _large(config: ConfigDict) -> None:
    base.short_run(config)
    config.encoder_revision = base.READY_LARGE_REVISION
    # A higher rank, or wider heads, would not fit in the wheel.
    config.update(frozen_layers=12, adapter_rank=12, head_width=128, learning_rate=5e-5, batch_size=5)
    config.optimizer.new_layer_factor = 10.0
    config.dropout.update(hidden=0.0, head=0.0)  # It sees hardly any question twice.
    config.stages = [
        base.stage("ready_large_stage_1"),
        base.stage("ready_large_stage_2"),
        base.stage("ready_large_stage_3", learning_rate=0.6 * config.learning_rate),
        base.stage("ready_large_stage_4", learning_rate=1.3 * config.learning_rate, batch_size=6),
    ]


def _medium(config: ConfigDict) -> None:
    if config.encoder == base.ENCODERS["medium"]:
        config.encoder_revision = base.READY_REVISION
    # An adapter of a higher rank moves its matrix further at the same rate.
    config.update(adapter_rank=64, learning_rate=5e-5, batch_size=12)
    config.stages = [
        base.stage("ready_stage_1"),
        base.stage("ready_stage_2", learning_rate=0.8 * config.learning_rate),
        base.stage("ready_stage_3", learning_rate=0.4 * config.learning_rate),
    ]


def get_config(variant: str = "tase,medium") -> ConfigDict:
    config = base.get_config(variant)
    (_large if config.encoder == base.ENCODERS["large"] else _medium)(config)
    config.data.eval = ""
    config.optimizer.warmup = 0.06
    # Most passages that need a second window barely do, so it would add a third to the cost and little that is new.
    config.windows.most = 1
    config.decoding.window_length = 0  # It trains for long enough to learn the later positions of a whole window.
    return config
