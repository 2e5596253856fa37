"""surface.txt lists what users' programs may rely on. Add a line for what is new, and never remove one."""

import inspect
import pathlib

import corefqa_jax
import data_prep
from corefqa_jax.cli import main
from corefqa_jax.configs import base
from corefqa_jax.core.readers.decoding import Span
from corefqa_jax.inference import results
from corefqa_jax.inference.model import Model
from corefqa_jax.storage import stored_config
from corefqa_jax.training import settings


def python_names():
    public = {f"{p.__name__}.{name}": getattr(p, name) for p in (corefqa_jax, data_prep) for name in p.__all__}
    public |= {"base.get_config": base.get_config, "base.stage": base.stage, "model.answer": Model.answer, "span": Span}
    public |= {
        f"model.{name}": getattr(Model, name) for name in ("answer_many", "candidates", "resolve", "resolve_many")
    }
    public |= {"candidate": results.Candidate, "link": results.Link, "link.anaphor": results.Mention}
    for name, value in public.items():
        yield name
        parameters = inspect.signature(value).parameters.values() if value is not data_prep.InputError else ()
        for place, each in enumerate(each for each in parameters if each.name != "self"):
            yield f"{name} {each.name}" + (f" at {place}" if each.kind is each.POSITIONAL_OR_KEYWORD else "")


def flags(parser):
    for action in parser._actions:
        if isinstance(action.choices, dict):
            yield from (line for each in action.choices.values() for line in (each.prog, *flags(each)))
        elif action.option_strings and action.dest != "help":
            flag = f"{parser.prog} {action.option_strings[0]}"
            yield from (flag, *(f"{flag} {choice}" for choice in action.choices or ()))


def config_names():
    one_stage = {"stages": [base.stage().to_dict()]}
    yield from (f"config.{key}" for key, _ in stored_config.flattened(base.get_config().to_dict() | one_stage))
    yield from (f"config.{key} {choice}" for key, choices in settings._CHOICES.items() for choice in choices)
    yield from (f"setup {name}" for name in settings.shipped_setups())
    yield from (f"variant {word}" for word in base.VARIANT_WORDS)


def surface():
    return {*python_names(), *flags(main._parser()), *config_names()}


def test_the_public_surface_is_the_listed_one():
    assert surface() == set(pathlib.Path(__file__).with_name("surface.txt").read_text().splitlines())
