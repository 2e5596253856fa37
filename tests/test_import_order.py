"""The layers of docs/architecture.md, checked on the source. Imports inside functions, or for types, count too."""

import ast
import functools

import pytest

import corefqa_jax
import data_prep
from tests.helpers import ROOT

# Each imports only from itself and from those before it. A name that ends in __init__ stands for that one file.
ORDER = [
    "data_prep.errors",
    "data_prep.common",
    "data_prep.example",
    "data_prep.parsing",
    "data_prep.qa",
    "data_prep.coref",
    "data_prep.datasets",
    "data_prep.conversion",
    "data_prep.shortcuts",
    "data_prep.challenge",
    "data_prep.__init__",
    "corefqa_jax.configs",
    "corefqa_jax.scoring",
    "corefqa_jax.core.__init__",
    "corefqa_jax.core.recipe",
    "corefqa_jax.core.batching",
    "corefqa_jax.core.encoders",
    "corefqa_jax.core.readers",
    "corefqa_jax.core.resolver",
    "corefqa_jax.core.network",
    "corefqa_jax.core.adapting",
    "corefqa_jax.core.naming",
    "corefqa_jax.core.optimizers",
    "corefqa_jax.core.imitation",
    "corefqa_jax.core.step",
    "corefqa_jax.runtime",
    "corefqa_jax.storage",
    "corefqa_jax.inference",
    "corefqa_jax.reporting",
    "corefqa_jax.training",
    "corefqa_jax.auditing",
    "corefqa_jax.__init__",
    "corefqa_jax.cli",
    "corefqa_jax.__main__",
]
FOLDERS = {"data_prep": "data_prep", "corefqa_jax": "corefqa_jax", "configs": "corefqa_jax.configs"}
WITHOUT_JAX = ("data_prep", "corefqa_jax.configs", "corefqa_jax.scoring", "corefqa_jax.reporting")
JAX = ("jax", "jaxlib", "flax", "optax", "orbax")
FILES_AND_LOGGING = (
    *("logging", "absl", "warnings", "tqdm", "os", "io", "pathlib", "glob", "shutil", "tempfile", "etils"),
    *(f"data_prep.common.{name}" for name in ("locations", "reading", "writing", "pages", "progress")),
    "data_prep.datasets",
)


@functools.cache
def project():
    """Each module's source by its name, in which a package's own file is `package.__init__`."""
    return {
        ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]): path.read_text("utf-8")
        for folder, package in FOLDERS.items()
        for path in sorted((ROOT / folder).rglob("*.py"))
    }


def within(name, packages):
    return any(name == package or name.startswith(f"{package}.") for package in packages)


def layer_of(module):
    return next((layer for layer in ORDER if within(module, [layer])), None)


@functools.cache
def imported_names(module, source):
    """`from a import b` gives "a.b", whether b is a module or a name in one."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            start = module.split(".")[: -node.level] if node.level else []
            names |= {".".join(filter(None, [*start, node.module, alias.name])) for alias in node.names}
    return names


def imports(module, sources):
    """The project's modules that it imports, and of other libraries, the top-level names."""

    def holder(name):
        found = next((each for each in (name, f"{name}.__init__") if each in sources), None)
        return found or (holder(name.rpartition(".")[0]) if "." in name else name)

    return {holder(name) for name in imported_names(module, sources[module])}


def route_to_jax(module, sources):
    """A shortest chain of imports from the module to JAX, if there is one."""
    routes, seen = [[module]], {module}
    for route in routes:
        for name in sorted(imports(route[-1], sources) - seen):
            seen.add(name)
            if name in JAX:
                return [*route, name]
            if name in sources:
                routes.append([*route, name])
    return None


def violations(sources):
    for module, source in sources.items():
        if not (layer := layer_of(module)):
            yield f"{module} is in no layer; add it to ORDER"
            continue
        for name in sorted(imports(module, sources)):
            other = layer_of(name)
            if other and ORDER.index(other) > ORDER.index(layer):
                yield f"{module} imports {name}, which comes after it"
            elif other and layer == "corefqa_jax.configs" and other not in (layer, "data_prep.errors"):
                yield f"{module} imports {name}, but configs may import only data_prep.errors"
            elif within(module, ["corefqa_jax.core"]) and within(name, FILES_AND_LOGGING):
                yield f"{module} imports {name}, but the core does no files or logging"
        if within(module, ["corefqa_jax.core"]):
            calls = {ast.unparse(node.func) for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)}
            for call in sorted(calls & {"open", "print"}):
                yield f"{module} calls {call}, but the core does no files or logging"
        if within(module, WITHOUT_JAX) and (route := route_to_jax(module, sources)):
            yield f"{module} needs JAX: {' -> '.join(route)}"


def test_each_layer_imports_only_from_those_before_it():
    assert not (found := list(violations(project()))), "\n".join(found)


def test_every_listed_layer_exists():
    assert {layer_of(module) for module in project()} >= set(ORDER)


@pytest.mark.parametrize("package", [corefqa_jax, data_prep])
def test_no_module_hides_a_public_name(package):
    """Importing `corefqa_jax.audit.x` would put that package in the place of the function `corefqa_jax.audit`."""
    children = {module.split(".")[1] for module in project() if within(module, [package.__name__])}
    assert not children & set(package.__all__)


@pytest.mark.parametrize(
    ("module", "source", "message"),
    [
        ("data_prep.qa.new", "from data_prep.coref import corpus", "data_prep.coref.corpus, which comes after it"),
        ("data_prep.qa.new", "from ..coref.corpus import read", "data_prep.coref.corpus, which comes after it"),
        ("data_prep.qa.new", "from data_prep import read", "data_prep.__init__, which comes after it"),
        ("data_prep.qa.new", "def f():\n    import corefqa_jax.scoring.metrics", "which comes after it"),
        ("data_prep.qa.new", "import jax.numpy as jnp", "needs JAX"),
        ("corefqa_jax.scoring.new", "from flax import nnx", "needs JAX"),
        ("corefqa_jax.reporting.new", "from corefqa_jax.core import step", "needs JAX"),
        ("corefqa_jax.core.encoders.new", "from corefqa_jax.core import readers", "which comes after it"),
        ("corefqa_jax.core.readers.new", "import logging", "no files or logging"),
        ("corefqa_jax.core.readers.new", "from data_prep.common import reading", "no files or logging"),
        ("corefqa_jax.core.readers.new", "open('weights')", "no files or logging"),
        ("corefqa_jax.configs.new", "from data_prep.example import Example", "only data_prep.errors"),
        ("corefqa_jax.utils.__init__", "", "in no layer"),
    ],
)
def test_the_check_can_fail(module, source, message):
    found = [line for line in violations(project() | {module: source}) if line.startswith(f"{module} ")]
    assert any(message in line for line in found), found
