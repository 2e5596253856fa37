"""A coreference resolver, trained on corpora that `prepare` made.

corefqa train --config=resolver:medium --config.data.train=mine --config.data.eval=my_dev --workdir runs/resolver
"""

from ml_collections import ConfigDict

from corefqa_jax.configs import base


def get_config(variant: str = "medium") -> ConfigDict:
    return base.get_config(f"resolver,{variant}")
