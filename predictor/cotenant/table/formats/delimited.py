"""Reading CSV as people save it: any usual delimiter, title rows, blank rows and ragged rows."""

import csv
import io
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cotenant.errors import InputError, quoted
from cotenant.table.formats.part import Batch
from cotenant.table.formats.text import COMMENTS, open_text
from cotenant.table.header import FIELD_OF_KEY, distinct_headings, key

_DELIMITERS = ",;\t|"
_HEAD_CHARACTERS = 2**18
_TITLE_LINES = 200
_BLOCK_CHARACTERS = 2**23

csv.field_size_limit(max(csv.field_size_limit(), _BLOCK_CHARACTERS))


@dataclass(frozen=True)
class DelimitedFile:
    path: Path
    delimiter: str
    header_line: int
    """From 1."""
    headings: tuple[str, ...]
    names: tuple[str, ...]
    """The headings, made distinct."""
    width: int
    """The cells that a row may have: more than `names` where every line ends in a delimiter."""
    spaced: bool
    """Whether spaces stand between delimiters and opening quotes."""
    trimmed: bool
    """Whether the file leaves out the empty cells at its rows' ends. Otherwise a short row lost one."""

    @classmethod
    def open(cls, path: Path) -> Self:
        """Find the header: the line, and the delimiter, that give the most of Cotenant's columns."""
        with open_text(path) as file:
            lines = [line.replace("\0", "") for line in io.StringIO(file.read(_HEAD_CHARACTERS), newline="")]
        found, index, delimiter = 0, 0, ","
        for candidate, line in enumerate(lines[:_TITLE_LINES]):
            for mark in filter(line.__contains__, _DELIMITERS):
                count = len(FIELD_OF_KEY.keys() & map(key, _split(line, mark)))
                if count > found:
                    found, index, delimiter = count, candidate, mark
        if not found:
            first = next((line.strip() for line in lines if line.strip()), None)
            cause = f"has no header: its first line is {quoted(first)}" if first else "is empty"
            raise InputError(f"{path} {cause}. A table starts with a line such as 'gpu,model,batch_size'.")
        reader = csv.reader(lines[index:], delimiter=delimiter, skipinitialspace=True)
        headings = next(reader)
        header_line = index + reader.line_num
        rows = [cells for cells in islice(reader, 1000) if any(map(str.strip, cells))]
        width = max(len(headings), min(map(len, rows), default=0))
        while not headings[-1].strip() and not any("".join(row[len(headings) - 1 :]).strip() for row in rows):
            headings.pop()
        spaced = any(
            f'{delimiter} "' in line and not line.startswith('"') for line in lines[index : index + 50]
        )
        short = [row for row in rows if 1 < len(row) < len(headings)]
        trimmed = len(short) > 1 and all(row[-1].strip() for row in rows)
        names = tuple(distinct_headings(headings))
        return cls(path, delimiter, header_line, tuple(headings), names, width, spaced, trimmed)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, pa.string()) for name in self.names])

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        with open_text(self.path) as file:
            read = len(list(islice(file, self.header_line)))
            while lines := file.readlines(_BLOCK_CHARACTERS):
                batch, count = self._regular(lines, read), len(lines)
                if batch is None:
                    batch, count = self._irregular(lines, file, read)
                read += count
                batch = self._without_filler(batch)
                if len(batch.cells):
                    yield batch

    def _regular(self, lines: list[str], read: int) -> Batch | None:
        """Arrow's parser, for a block in which each line is one whole row."""
        if self.spaced or lines[-1].count('"') % 2:
            return None
        content = "".join(lines).encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(content),
                pyarrow.csv.ReadOptions(
                    column_names=self.names, block_size=len(content) + 1, use_threads=False
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter, newlines_in_values=True, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=self.schema, strings_can_be_null=True, null_values=[""]
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != len(lines):
            return None
        return Batch(table.combine_chunks().to_batches()[0], np.arange(len(lines)) + read + 1)

    def _irregular(self, lines: list[str], file: TextIO, read: int) -> tuple[Batch, int]:
        """Python's parser, which keeps every row. Gives the lines used too: a cell may run past the block."""
        rows: list[list[str]] = []
        numbers, faults, count, size = [], {}, 0, len(self.names)
        for cells, taken, fault in self.records(lines, file):
            if len(cells) == 1 and cells[0].lstrip().startswith(COMMENTS):
                cells = []
            elif fault := fault or self._miscount(cells, is_ended=taken[-1].endswith(("\n", "\r"))):
                faults[len(rows)] = fault
            rows.append(cells[:size] + [""] * (size - len(cells)))
            numbers.append(read + count + 1)
            count += len(taken)
        arrays = [
            pa.array([cell or None for cell in column], pa.string()) for column in zip(*rows, strict=True)
        ]
        return Batch(pa.record_batch(arrays, schema=self.schema), np.array(numbers), faults), count

    def _miscount(self, cells: list[str], *, is_ended: bool) -> str | None:
        size = len(self.names)
        count = f"The row has {len(cells)} cells for {size} columns"
        if len(cells) > self.width or "".join(cells[size:]).strip():
            return f"{count}; the rest are {cells[size:]}. Quote any cell that holds {self.delimiter!r}."
        if len(cells) < size and not is_ended:
            return f"{count}, and the file ends there: it may be cut off."
        if len(cells) < size and not self.trimmed:
            return f"{count}. Keep a {self.delimiter!r} for each empty cell."
        return None

    def records(self, lines: list[str], rest: TextIO) -> Iterator[tuple[list[str], list[str], str | None]]:
        """Each row's cells, its lines and its fault. A quote that is never closed spoils one line only."""
        waiting, taken = deque(lines), list[str]()

        def next_line() -> str:
            if line := waiting.popleft() if waiting else rest.readline():
                taken.append(line)
            return line

        while waiting:
            reader = csv.reader(
                iter(next_line, ""), delimiter=self.delimiter, skipinitialspace=self.spaced, strict=True
            )
            try:
                while waiting:
                    taken = []
                    yield next(reader), taken, None
            except csv.Error:
                waiting.extendleft(reversed(taken[1:]))
                fault = 'A quote (") is not closed.' if taken[0].count('"') % 2 else None
                yield _split(taken[0][:_BLOCK_CHARACTERS], self.delimiter), taken[:1], fault

    def _without_filler(self, batch: Batch) -> Batch:
        """Drop blank rows, and the headers within files that were joined end to end."""
        probe = next(at for at, heading in enumerate(self.headings) if key(heading) in FIELD_OF_KEY)
        cells = pc.utf8_trim(batch.cells.column(probe), " \t\u00a0\ufeff\x1a\0").fill_null("")
        suspects = pc.indices_nonzero(pc.is_in(cells, pa.array(["", self.headings[probe].strip()])))
        if not len(suspects):
            return batch
        is_blank = is_header = np.ones(len(suspects), dtype=bool)
        for heading, column in zip(self.headings, batch.cells.take(suspects).columns, strict=True):
            text = pc.utf8_trim(column, " \t\u00a0\ufeff\x1a\0").fill_null("")
            is_blank = is_blank & np.asarray(pc.equal(text, ""))
            is_header = is_header & np.asarray(pc.equal(text, heading.strip()))
        keep = np.ones(len(batch.cells), dtype=bool)
        keep[suspects.to_numpy()[is_blank | is_header]] = False
        position = np.cumsum(keep) - 1
        faults = {int(position[row]): fault for row, fault in batch.faults.items() if keep[row]}
        return Batch(batch.cells.filter(keep), batch.numbers[keep], faults)


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])
