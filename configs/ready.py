"""The recipe of the ready model's linker, which resolves pronouns and answers marked anaphors.

`launch/ready.sh` makes its sets, trains it and exports it.
"""

from ml_collections import ConfigDict

from corefqa_jax.configs import base


def get_config(variant: str = "linker,medium,shared") -> ConfigDict:
    config = base.get_config(variant)
    config.data.update(train="ready_quoref,ready_multispanqa,ready_gap,ready_litbank,ready_gum", eval="")
    config.stages = [base.stage(config.data.get_ref("train"))]
    config.batch_size = 10
    config.bridge = False
    config.dropout.hidden = 0.0  # In one epoch nothing is seen twice.
    config.windows.upper_length = 768  # Most passages fit, and the short stretches of anaphors fill the gaps.
    config.windows.most = 1  # So a pass is one row, and an update is not rounded up to groups of rows.
    return config
