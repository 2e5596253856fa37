"""HTML pages that need no other file, from a package's `assets` folder."""

import importlib.resources
from typing import Any


def render(package: str, template: str, **values: Any) -> str:
    """Every value is escaped unless the template says otherwise. `asset(name)` gives a file's text."""
    import jinja2

    def asset(name: str) -> str:
        return (importlib.resources.files(package) / "assets" / name).read_text("utf-8")

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment.get_template(template).render(asset=asset, **values)
