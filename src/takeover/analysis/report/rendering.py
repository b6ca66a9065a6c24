"""Renders the Jinja templates in templates/."""

from functools import cache

import jinja2


def render_template(name: str, **context: object) -> str:
    return _get_environment().get_template(f"templates/{name}").render(context)


@cache
def _get_environment() -> jinja2.Environment:
    """The loader's root is the package, so that a template can include a file from static/."""
    loader = jinja2.PackageLoader("takeover.analysis.report", "")
    return jinja2.Environment(loader=loader, autoescape=True, auto_reload=False)
