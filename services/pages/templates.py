"""Jinja templates, with the ones that all pages share."""

from datetime import datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from veilboost.boosting.params import Params
from veilboost.services.comparison import plain


def templates(folder: Path) -> Environment:
    """The templates in `folder`, and the shared ones. Every value put into them is escaped."""
    environment = Environment(
        loader=FileSystemLoader([folder, Path(__file__).parent]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(count="{:,}".format, moment=_moment, chosen=_chosen, plain=plain)
    return environment


def _moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def _chosen(params: Params) -> dict[str, object]:
    """The objective, the rounds, and whatever else differs from its default."""
    always = {"objective": params.objective, "rounds": params.rounds}
    return always | params.model_dump(mode="json", exclude_defaults=True)
