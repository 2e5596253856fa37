"""CoNLL_bart and Quoref, mixed in one stage.

    corefqa train --config=joint_bart:tase,large --workdir runs/joint_bart

The paper's F1 on dev, test, challenge, contrast and MultiRC (Table 5):
    tase  84.30  85.93  69.37  74.00  48.26
    span  78.70  79.59  67.07  66.78  35.43
"""

from ml_collections import ConfigDict

from corefqa_jax.configs import base


def get_config(variant: str = "") -> ConfigDict:
    config = base.get_config(variant)
    config.stages = [base.stage(config.data.get_ref("bart"), config.data.get_ref("train"))]
    return config
