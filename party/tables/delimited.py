"""A CSV or TSV file: where its header is, and which line a row stands on.

DuckDB reads the cells. Its sniffer is not asked for the layout, because it takes a padded title for the
header and can pass over ragged rows. The name of the ID column settles both header and delimiter.
"""

import csv
import gzip
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TextIO

import duckdb
import numpy as np

from veilboost.boosting.errors import OwnDataError
from veilboost.mpc.stopping import check_stop
from veilboost.party.tables.config import DatasetConfig
from veilboost.party.tables.files import PASS_OVER, UNREADABLE, File
from veilboost.party.tables.shards import MALFORMED, MISSING_COLUMN, SAMPLE_ROWS, FileShard, Scan, only
from veilboost.party.tables.text import PADDING, listed, name_positions, normalise, shown

_DELIMITERS = ",;\t|"
HEADER_LINES = 100
_LONGEST_LINE = 2_000_000  # DuckDB's limit.
_ESCAPE = re.compile(r'\\[\\"]')


class Layout(NamedTuple):
    """`header_end` is the last line of the header. `simple` says that each line up to it is one record."""

    delimiter: str
    names: list[str]
    header_end: int
    simple: bool


class TextShard(FileShard):
    def __init__(self, scan: Scan, file: File, layout: Layout) -> None:
        super().__init__(scan, file, layout.names)
        self._layout, self.assumes_point = layout, layout.delimiter != ";"

    def count(self, most: int) -> int:
        """This also tests a gzip file's checksum, which DuckDB does not."""
        lines = 0
        with _opened(self.file, self.config) as stream:
            while lines - self._layout.header_end <= most and (block := stream.buffer.read(1 << 18)):
                check_stop()
                codes = np.frombuffer(block, np.uint8)
                lines += int(np.count_nonzero(codes == 10) or np.count_nonzero(codes == 13))
        return lines - self._layout.header_end

    def insert(self, table: str, expressions: list[str]) -> int:
        def read(path: Path, compression: str, delimiter: str, skip: int) -> int:
            columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(self._width))
            source = (
                f"read_csv(?, compression = ?, delim = ?, skip = ?, columns = {{{columns}}}, header = false, "
                "auto_detect = false, quote = '\"', escape = '\"', strict_mode = true, "
                "hive_partitioning = false)"
            )
            return self._insert(table, expressions, source, only(path), compression, delimiter, skip)

        file, layout = self.file, self._layout
        if self.config.encoding == "utf-8" and layout.simple:
            try:
                return read(
                    file.path, "gzip" if file.is_gzipped else "none", layout.delimiter, layout.header_end
                )
            except duckdb.OutOfMemoryException:
                raise
            except (duckdb.Error, UnicodeError):
                pass
        # DuckDB's lenient mode drops cells and rows without a word, so it stays strict. What it refuses is
        # either harmless, such as mixed line ends, or is named with its line by this pass.
        with TemporaryDirectory(prefix="veilboost-") as folder:
            copy = Path(folder, "rows.csv")
            with copy.open("w", encoding="utf-8", newline="") as stream:
                # DuckDB takes the first line break that it meets for the file's own, even inside quotes.
                stream.write("rows\r\n")
                csv.writer(stream).writerows(cells for _, cells in self._records())
            return read(copy, "none", ",", 1)

    def places(self, rows: Collection[int]) -> dict[int, str]:
        lines = enumerate(islice(self._records(), max(rows) + 1))
        return {row: f"line {line:,} of {self.file}" for row, (line, _) in lines if row in rows}

    def _first_rows(self) -> list[list[str]]:
        return [cells for _, cells in islice(self._records(), SAMPLE_ROWS)]

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """The first line and the cells of each data row that is not blank."""
        done = 0
        try:
            for record in self._split_rows(backslashes=False):
                done += 1
                yield record
        except OwnDataError:
            with suppress(OwnDataError):  # Spark writes a quote inside a cell with a backslash before it.
                yield from islice(self._split_rows(backslashes=True), done, None)
                return
            raise

    def _split_rows(self, backslashes: bool) -> Iterator[tuple[int, list[str]]]:
        (delimiter, _, header_end, _), width = self._layout, self._width
        line = header_end + 1
        with _opened(self.file, self.config) as stream:
            body: Iterator[str] = islice(_lines(stream), header_end, None)
            if backslashes:
                body = (_ESCAPE.sub(lambda pair: pair[0].replace('\\"', '""'), text) for text in body)
            reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    check_stop()
                    if "".join(cells).strip(PADDING):
                        if len(cells) < width or "".join(cells[width:]).strip(PADDING):
                            raise OwnDataError(
                                MALFORMED,
                                f"Line {line:,} of {self.file} does not have the header's {width:,} "
                                f"cells, but {len(cells):,}. Complete or remove the line, or quote a cell "
                                f"that holds {delimiter!r}.",
                            )
                        yield line, cells[:width]
                    line = header_end + reader.line_num + 1
            except csv.Error as error:
                raise OwnDataError(
                    MALFORMED,
                    f"Line {line:,} of {self.file} has a quote that is not closed at the end of its "
                    f'cell ({error}). Close it, and write a quote inside a quoted cell as "".',
                ) from error


def find_layout(file: File, config: DatasetConfig) -> Layout | None:
    """None for a file with nothing in it, which is how Spark writes a part without rows."""
    with _opened(file, config) as stream:
        lines = list(islice(_lines(stream), HEADER_LINES))
    if lines and "\x00" in lines[0]:
        raise _undecodable(file, config)
    if len(lines) < HEADER_LINES and not any(map(normalise, lines)):
        return None
    delimiters = config.delimiter or _DELIMITERS
    if layouts := [layout for delimiter in delimiters for layout in _headers(lines, delimiter, config.id[0])]:
        return min(layouts, key=lambda one: (len(one.names) == 1, one.header_end, -len(one.names)))
    rows = [_split(line, delimiter) for line in lines[:10] for delimiter in delimiters]
    widest = max(rows, key=lambda row: sum(map(bool, row)))
    raise OwnDataError(
        MISSING_COLUMN,
        f"{file} has no ID column {shown(config.id[0])}. Its header seems to be {listed(widest)}. "
        f"Name the ID column in the `id` setting{', or set `delimiter`' * (len(widest) == 1)}."
        + f" {PASS_OVER}"
        * (file.path not in config.path),
    )


def _headers(lines: list[str], delimiter: str, id_name: str) -> Iterator[Layout]:
    """The first record that names the ID column, unless it is plainly a row of a table that began above."""
    full_widths: set[int] = set()
    for start, line in enumerate(lines):
        # A quoted name may run over several lines. A title's stray quote may not swallow the header.
        end = start + 1
        while "".join(lines[start:end]).count('"') % 2 and end < min(start + 20, len(lines)):
            end += 1
        names = _split("".join(lines[start:end]), delimiter)
        if name_positions(id_name, names) and len(names) not in full_widths:
            yield Layout(delimiter, names, end, all(one.count('"') % 2 == 0 for one in lines[:end]))
            if len(names) > 1:
                return
        if not normalise(line):
            full_widths.clear()
        elif all(names[1:]):
            full_widths.add(len(names))


def _split(text: str, delimiter: str) -> list[str]:
    try:
        cells = next(
            csv.reader(text.splitlines(keepends=True), delimiter=delimiter, skipinitialspace=True), []
        )
    except csv.Error:
        return []
    return list(map(normalise, cells))


def _lines(stream: TextIO) -> Iterator[str]:
    return iter(partial(stream.readline, _LONGEST_LINE), "")


@contextmanager
def _opened(file: File, config: DatasetConfig) -> Iterator[TextIO]:
    encoding = "utf-8-sig" if config.encoding == "utf-8" else config.encoding
    try:
        with (gzip.open if file.is_gzipped else open)(
            file.path, "rt", encoding=encoding, newline=""
        ) as stream:
            yield stream
    except UnicodeError as error:
        raise _undecodable(file, config) from error
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or f"it is cut short or damaged ({error}). Copy it again"
        raise OwnDataError(UNREADABLE, f"Cannot read {file}: {reason}.") from error


def _undecodable(file: File, config: DatasetConfig) -> OwnDataError:
    return OwnDataError(
        UNREADABLE,
        f"{file} is not {config.encoding} text. Save it as UTF-8, or name its encoding in the "
        '`encoding` setting: Windows programs often write cp1252, or utf-16 for "Unicode text".'
        + f" {PASS_OVER}"
        * (file.path not in config.path),
    )
