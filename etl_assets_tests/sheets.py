"""The sheet of rejects, as a person would fill it in."""

import io

import openpyxl


class Sheet:
    def __init__(self, feed, batch="a.csv"):
        self.feed, self.batch = feed, batch
        feed.rejects(batch, file := io.BytesIO())
        self.book = openpyxl.load_workbook(file)
        self.tab = self.book.worksheets[0]

    @property
    def rows(self):
        names = [cell.value for cell in self.tab[1]]
        return [dict(zip(names, cells, strict=True)) for cells in self.tab.iter_rows(min_row=2)]

    def values(self, *names):
        return [tuple(row[name].value for name in names) for row in self.rows]

    def marked(self):
        return [[name for name, cell in row.items() if cell.fill.fgColor.rgb == "FFFFC7CE"] for row in self.rows]

    def type(self, line, part=None, **values):
        (row,) = [
            row for row in self.rows if row["_line"].value == str(line) and (not part or row["_part"].value == part)
        ]
        for name, value in values.items():
            row[name].value = value
        return self

    def saved(self):
        self.book.save(file := io.BytesIO())
        return io.BytesIO(file.getvalue())

    def hand_in(self, reason="phoned", **options):
        return self.feed.amend(self.batch, self.saved(), reason, **options)
