"""How an owner describes one data set. None of it leaves the party."""

import codecs
import re
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

SECRET_NAME = re.compile(r"(password|secret|secret_access_key|secret_key|token)\b", re.IGNORECASE)
_PASSWORD = re.compile(rf"://[^@]*:[^@]*@|[?&;](pwd|\w*{SECRET_NAME.pattern})=", re.IGNORECASE)


def place(given: str | Path) -> str | Path:
    """An address stays text, since a Path would lose one of its two slashes."""
    return given if isinstance(given, str) and re.match(r"[a-z][a-z0-9+_-]*://", given) else Path(given)


def _text(value: Any) -> Any:
    """TOML and Python callers write `positive = 1` or `positive = true` without quotes."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _several(value: Any) -> Any:
    return (value,) if isinstance(value, str | Path | int | float) else value


Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_several)]
Key = Annotated[
    tuple[Annotated[Text, Field(min_length=1)], ...], Field(min_length=1), BeforeValidator(_several)
]
Groups = Annotated[tuple[Annotated[int, Field(ge=0)], ...], BeforeValidator(_several)]


class Secret(BaseModel):
    """Where a value is kept. It is fetched for each use, and is never part of a config."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    env: str | None = None
    file: Path | None = None

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.env is None) == (self.file is None):
            raise ValueError("give either env or file")
        return self


class DatasetConfig(BaseModel):
    """A setting that takes a list also takes one value. Column names match in any letter case."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    path: Annotated[tuple[Annotated[str | Path, AfterValidator(place)], ...], BeforeValidator(_several)] = (
        Field(min_length=1, description="Files or folders, or one address: of S3 storage, or of a database.")
    )
    query: str | None = Field(default=None, min_length=1, description="What to ask the database, in its SQL.")
    options: dict[str, Text | Secret] = Field(
        default={}, description='For the database or the storage. A secret is { env = "NAME" } or a `file`.'
    )
    refresh_seconds: float = Field(
        default=300, gt=0, description="How often lookups have the database or the storage asked for changes."
    )
    sheet: Text | None = Field(default=None, description="Which sheet to read, of a workbook with several.")
    where: str | None = Field(
        default=None, min_length=1, description="A condition in SQL. Only the rows that meet it are used."
    )
    id: Key = Field(default=("id",), description="The column, or columns, that identify a row.")
    match: dict[str, Key] = Field(
        default={}, description="At the label party, by partner: the columns that hold that partner's ID."
    )
    label: Texts = Field(default=(), description="The column or columns to predict, at the label party.")
    positive: Text | None = Field(
        default=None, description="Which of the label's two values is the positive one."
    )
    weight: Text | None = Field(default=None, description="A column of sample weights.")
    scale_pos_weight: float = Field(default=1.0, gt=0, description="Multiplies the weight of positive rows.")
    base_margin: Texts = Field(default=(), description="A column of first margins, or one for each output.")
    monotone_constraints: dict[str, Literal[-1, 0, 1]] = Field(
        default={}, description="By column: 1 if scores may only rise with it, and -1 if they may only fall."
    )
    interaction_constraints: dict[str, Groups] = Field(
        default={},
        description="By column: the numbers of its groups, 0 to 63. All parties number them alike.",
    )
    holdout_by: Text | None = Field(
        default=None,
        description="Hold out the rows with the greatest values of this column, such as the latest dates. "
        "It is not trained on. Default: at random.",
    )
    segment_by: Text | None = Field(
        default=None,
        description="Also judge the held-out rows for each value of this column, such as sex or region. "
        "It is not trained on, unless `include` names it.",
    )
    include: Texts = Field(default=(), description="The only columns to train on. Default: all the others.")
    exclude: Texts = Field(default=(), description="Columns not to train on.")
    categories: Texts = Field(default=(), description="Columns to read as categories, whatever they hold.")
    missing: Texts = Field(default=(), description="More cell values that mean missing, such as -999.")
    missing_in: dict[str, Texts] = Field(default={}, description="By column: values that mean missing there.")
    delimiter: str | None = Field(default=None, description="What separates cells. Default: detected.")
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark. Default: detected."
    )
    date_format: str | None = Field(default=None, description="How dates are written, such as %d/%m/%Y.")
    century_start: int | None = Field(
        default=None, ge=1800, le=2100, description="The earliest year that two digits stand for."
    )
    encoding: str = Field(default="utf-8", description="The encoding of text files, such as cp1252.")

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter in ("tab", "\\t"):
            return "\t"
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError("give one character other than a quote or a line end, or the word tab")
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError("unknown encoding; common ones are utf-8, cp1252, latin-1 and utf-16") from None
        return codecs.lookup(encoding).name.removesuffix("-sig")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        remedy = (
            'Put it in the environment or a file, and name that in `options`: password = { env = "NAME" }'
        )
        if self.address and len(self.path) > 1:
            raise ValueError("an address must be the only `path`")
        if _PASSWORD.search(self.address or ""):
            raise ValueError(f"`path` holds a password. {remedy}")
        for name, value in self.options.items():
            if SECRET_NAME.search(name) and isinstance(value, str):
                raise ValueError(f"the option `{name}` is a secret. {remedy}")
        if bool(self.query) != bool(self.address and not self.address.startswith("s3://")):
            raise ValueError(
                "a `query` and the address of a database go together; files are local or at s3://"
            )
        return self

    @property
    def address(self) -> str | None:
        return next((one for one in self.path if isinstance(one, str)), None)

    @property
    def files(self) -> list[Path]:
        return [one for one in self.path if isinstance(one, Path)]

    @property
    def key_columns(self) -> list[str]:
        return list(dict.fromkeys(name for key in (self.id, *self.match.values()) for name in key))

    def __hash__(self) -> int:
        return hash(self.path)

    def relative_to(self, folder: Path) -> "DatasetConfig":
        """The same data set, with relative paths taken from `folder`."""
        path = tuple(folder / expanduser(file) for file in self.files) or self.path
        files = {
            name: Secret(file=folder / expanduser(one.file))
            for name, one in self.options.items()
            if isinstance(one, Secret) and one.file
        }
        return self.model_copy(update={"path": path, "options": self.options | files})
