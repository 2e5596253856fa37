"""The resolver: it finds mentions, and each mention ranks the others as its antecedent (Lee et al. 2017)."""

from corefqa_jax.core.resolver.heads import Heads as Heads
from corefqa_jax.core.resolver.loss import losses as losses
from corefqa_jax.core.resolver.stretches import targets as targets
