"""Options that several commands take."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from veilboost.endpoint import Endpoint
    from veilboost.model import Codes
    from veilboost.remote import RemoteFederation

DEFAULT_CONFIG = Path("veilboost.toml")

Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
Config = Annotated[Path, typer.Option("--config", "-c", envvar="VEILBOOST_CONFIG", help="Your config file.")]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="A job's ID.")]
Reasons = Annotated[bool, typer.Option("--reasons", help="Add each party's contribution to the scores.")]
ResultFile = Annotated[str, typer.Option("--file", help="Which of the job's results.")]
Out = Annotated[Path, typer.Option("--out", "-o", help="The file to write.")]

Command = Callable[..., None]


def examples(*lines: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  veilboost {line}" for line in lines)


def group(summary: str, *example_lines: str, bare: bool = False) -> typer.Typer:
    """A set of commands. A `bare` one does something by itself too."""
    return typer.Typer(
        help=summary,
        epilog=examples(*example_lines),
        no_args_is_help=not bare,
        invoke_without_command=bare,
        add_completion=False,
        rich_markup_mode=None,  # plain help starts sooner, and its examples can be pasted
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )


def is_bare(context: typer.Context) -> bool:
    """Whether a group was called without a command. Options given before a command would not reach it."""
    if context.invoked_subcommand is None:
        return True
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if source and source.name == "COMMANDLINE":
            raise typer.BadParameter(f"put {option.opts[0]} after `{context.invoked_subcommand}`")
    return False


def with_options(
    name: str, build: Callable[..., Any], *keywords: inspect.Parameter
) -> Callable[[Command], Command]:
    """Gives a command the options of `build`, and passes it what `build` makes of them as `name`.

    `keywords` are further options, for the `**` argument of `build`.
    """

    def decorate(command: Command) -> Command:
        named = [one for one in inspect.signature(build).parameters.values() if one.kind != one.VAR_KEYWORD]
        shared = {one.name: one for one in (*keywords, *named)}
        own = [one for one in inspect.signature(command).parameters.values() if one.name != name]

        @functools.wraps(command)
        def run(**given: Any) -> None:
            built = build(**{option: given.pop(option) for option in shared})
            command(**given, **{name: built})

        every = [one.replace(kind=one.KEYWORD_ONLY) for one in (*own, *shared.values())]
        run.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        run.__annotations__ = {one.name: one.annotation for one in every}
        return run

    return decorate


class Remote:
    """How to reach the coordinator. No option takes the token itself, which `ps` would show."""

    def __init__(
        self,
        config: Annotated[
            Path | None,
            typer.Option(
                "--config",
                "-c",
                envvar="VEILBOOST_CONFIG",
                help=f"Your member's config. Default: {DEFAULT_CONFIG}, if it is here.",
            ),
        ] = None,
        coordinator: Annotated[
            str | None,
            typer.Option(
                metavar="HOST:PORT",
                envvar="VEILBOOST_COORDINATOR",
                help="The gRPC API. Default: the host and API port on the coordinator's card.",
            ),
        ] = None,
        card: Annotated[
            Path | None,
            typer.Option(envvar="VEILBOOST_CARD", help="The coordinator's card or API certificate."),
        ] = None,
        token_file: Annotated[
            Path | None, typer.Option(help="Holds the API token. Default: VEILBOOST_TOKEN.")
        ] = None,
    ) -> None:
        self._config = config or (DEFAULT_CONFIG if DEFAULT_CONFIG.is_file() else None)
        self._address, self._card, self._token_file = coordinator, card, token_file

    @contextmanager
    def open(self) -> "Iterator[RemoteFederation]":
        from veilboost.remote import RemoteFederation, read_token

        token = read_token(self._token_file) if self._token_file else None
        with RemoteFederation(self._address, token, card=self._card, config=self._config) as federation:
            yield federation

    def endpoint(self, address: str) -> "Endpoint":
        """A party's config gives its own card."""
        from veilboost.endpoint import Endpoint
        from veilboost.remote import read_token
        from veilboost.services.config import load_member
        from veilboost.services.identity import card_path

        card = self._card
        if self._config and not card:
            card = card_path(member := load_member(self._config), member.name)
        return Endpoint(address, read_token(self._token_file) if self._token_file else None, card=card)


remote_options = with_options("remote", Remote)


def _codes(
    codes: Annotated[bool, typer.Option("--codes", help="Add each score's top adverse codes.")] = False,
    top: Annotated[int | None, typer.Option(help="With --codes: the most for one score. Default: 4.")] = None,
    adverse: Annotated[
        str | None,
        typer.Option(
            metavar="high|low", help="With --codes: which scores count against a person. Default: high."
        ),
    ] = None,
) -> "Codes":
    options = {name: value for name, value in (("top", top), ("adverse", adverse)) if value is not None}
    if options and not codes:
        raise typer.BadParameter("--top and --adverse go with --codes; add that")
    return options or codes


code_options = with_options("codes", _codes)


def pairs(texts: list[str], form: str, marks: str = "=") -> list[tuple[str, str]]:
    """Splits each text at the first of `marks` that it holds."""
    found = []
    for text in texts:
        name, _, value = text.partition(next((mark for mark in marks if mark in text), marks[0]))
        if not (name.strip() and value):
            raise typer.BadParameter(f"write {form}, not {text!r}")
        found.append((name.strip(), value))
    return found


def unique(found: list[tuple[str, str]]) -> dict[str, str]:
    names = [name for name, _ in found]
    for name in names:
        if names.count(name) > 1:
            raise typer.BadParameter(f"{name} is given twice")
    return dict(found)
