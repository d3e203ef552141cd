"""The options of training, declared once for Python, `veilboost train` and `veilboost local train`."""

from typing import Annotated, NamedTuple, TypedDict


class Flag(NamedTuple):
    """How the commands offer an option."""

    help: str
    metavar: str | None = None
    name: str | None = None  # if it is not the option's own


class CommonKeywords(TypedDict, total=False):
    """For a new field of `api.TrainRequest`, add a line with its name. None stands for its default."""

    rounds: Annotated[int | None, Flag("Boosting rounds. Default: 10.")]
    name: Annotated[str | None, Flag("A name for the model. Default: the job's ID.", "NAME", "--model")]
    replace: Annotated[bool, Flag("Then delete an older model of that name.")]
    join: Annotated[
        str | None,
        Flag("With left, use all the label party's rows, also those that a partner lacks.", "inner|left"),
    ]
    new_version: Annotated[bool, Flag("Add a version under that name, for `models promote`.")]
    holdout: Annotated[
        float | None, Flag("Validate on this share of the rows, beside the label party alone.", "SHARE")
    ]
    partner_gains: Annotated[
        bool, Flag("Also train without each partner, to see what it adds. Implies --holdout 0.2.")
    ]
    folds: Annotated[int | None, Flag("Cross-validate on this many folds, and keep no model.")]
    request_key: Annotated[str | None, Flag("A repeat with the same key starts no second job.", "KEY")]
